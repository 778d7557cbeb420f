"""What a model is told about a tool that is a plain function."""

import gaze
from gaze.viewer.tools.typed import tool_from_function


def described(docstring):
    def measure(side: str, depth: int = 1): ...

    measure.__doc__ = docstring
    tool = tool_from_function(measure, gaze.ImageProcessingConfig())
    return tool.description, [schema.get("description") for schema in tool.parameters.values()]


def test_a_wrapped_description_is_kept_whole():
    docstring = """Measure a thing.

    Args:
        side (str): Left or right, as the
            patient would say: not the viewer.
        depth:
            In millimetres.

    Raises:
        Nothing at all
    """
    side = "Left or right, as the patient would say: not the viewer."
    assert described(docstring) == ("Measure a thing.", [side, "In millimetres."])


def test_arguments_that_cannot_be_parsed_still_reach_the_model():
    docstring = "Measure.\n\nArgs:\n    side: Left or\n    right.\n"
    assert described(docstring) == ("Measure. Args: side: Left or right.", [None, None])
