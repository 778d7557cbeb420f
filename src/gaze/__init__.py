"""GAZE lets a vision-language model read a scan as a radiologist does. For research only."""

from importlib import import_module as _import_module

from gaze.version import __version__ as __version__

# Names load at first use, so that importing the package costs almost nothing. Type checkers read
# the same names from __init__.pyi.
_EXPORTS = {
    "agent.result": ("AgenticResult",),
    "api": ("batch", "batch_sync", "evaluate", "evaluate_sync", "score"),
    "config": (
        "AgenticConfig",
        "CacheConfig",
        "GazeConfig",
        "ImageProcessingConfig",
        "SearchConfig",
        "config_context",
        "get_config",
        "reset_config",
        "set_config",
    ),
    "benchmarks.base": ("Benchmark", "CaseTask"),
    "evaluation.case": ("Case",),
    "evaluation.prediction": ("Prediction",),
    "exceptions": (
        "AgenticProcessingError",
        "APIError",
        "GazeError",
        "InputError",
        "ModelError",
        "SchemaValidationError",
        "TemplateError",
        "ToolExecutionError",
        "UnknownToolError",
    ),
    "geometry": ("Box", "Region"),
    "imaging.encoding": ("encode_image",),
    "imaging.inputs": ("ImageInput",),
    "imaging.segmentation.protocol": ("Hints", "Segmenter"),
    "imaging.segmentation.slices": ("Slices",),
    "models.embedded": ("HuggingFaceAdapter", "HuggingFaceVLMAdapter"),
    "models.http": (
        "LMStudioAdapter",
        "OpenAIAdapter",
        "list_lmstudio_model_ids",
        "require_lmstudio_model",
    ),
    "models.profiles": ("Profile",),
    "models.protocol": ("AdapterProtocol",),
    "processor": ("AgenticProcessorBase", "SimpleProcessor", "analyze", "analyze_sync"),
    "processor.lesion": ("Lesion",),
    "prompts": ("AnalysisMode", "combine_prompts", "create_prompt", "load_prompt", "load_template"),
    "report.exports": ("export",),
    "report.pages.notebook": ("show",),
    "report.pages.writing": ("write_report",),
    "report.paper": ("compare",),
    "runs.auditing": ("replay",),
    "schema.coerce": ("coerce_json_types",),
    "tools.registry": ("ToolRegistry",),
    "tools.search": ("create_search_tools",),
    "tools.tool": ("Tool",),
    "tools.toolsets": ("create_visual_tools",),
    "trace": ("Trace",),
    "training.trainer": ("train",),
    "types": (
        "EncodedImage",
        "GenerationLog",
        "RunConfig",
        "ToolCall",
        "ToolResult",
        "Turn",
        "Usage",
    ),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBMODULES = ("utils",)

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return _import_module(f"gaze.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gaze' has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(f"gaze.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
