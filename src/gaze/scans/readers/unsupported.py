"""Naming a format that is not read, with a way to convert it."""

import re

from gaze.scans.readers.checks import RESAVE

_SUPPORTED = (
    "DICOM (a file, folder or zip), NIfTI, Analyze, NRRD, MetaImage, MGZ, PAR/REC, NumPy, PNG, "
    "JPEG, TIFF, WebP and BMP"
)
_NIBABEL = "Convert it with nibabel: nib-convert FILE scan.nii.gz"
_AS_ARRAY = "and save the array with numpy.save."
_AS_PNG = "Save it as PNG, for example with ImageMagick: magick FILE scan.png"
_UNPACK = "Unpack it first."
_FIJI = "Open it in Fiji, and save the region that you need as TIFF."
_KNOWN = {
    rb"CDF[\x01\x02]": ("MINC 1 or NetCDF", _NIBABEL),
    rb"MATLAB \d": ("a MATLAB file", f"Load it with scipy.io.loadmat or h5py, {_AS_ARRAY}"),
    rb"\x89HDF": ("HDF5 or MINC 2", f"Convert MINC with mnc2nii, or load it with h5py {_AS_ARRAY}"),
    rb"\s*type\s*=\s*\w+-attribute": ("AFNI's HEAD/BRIK", "Convert it with 3dAFNItoNIFTI."),
    rb"MATRIX7": ("ECAT", "Convert it with dcm2niix."),
    rb"\s*!INTERFILE": ("Interfile", "Convert it with medcon -c nifti -f FILE."),
    rb"mrtrix image": ("MRtrix's MIF", "Convert it with mrconvert FILE scan.nii.gz"),
    rb"# vtk DataFile|.{0,100}<VTKFile": ("VTK", RESAVE),
    rb".{252}(\xef\xff\xe9\xb0|\x2a\xe3\x89\xb8)": ("GIPL", RESAVE),
    rb"##TITLE=": ("a Bruker parameter file", "Convert its study with brkraw."),
    rb"ZISRAWFILE": ("Zeiss CZI", _FIJI),
    rb"\xda\xce\xbe\x0a": ("Nikon ND2", _FIJI),
    rb".{208}MAP ": ("MRC", _FIJI),
    rb"GIF8[79]a": ("GIF", _AS_PNG),
    rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51": ("JPEG 2000", _AS_PNG),
    rb"\x00\x00\x00\x0cJXL |\xff\x0a": ("JPEG XL", _AS_PNG),
    rb".{4}ftyp(hei|mif1|avi)": ("HEIC or AVIF", _AS_PNG),
    rb"P[1-6]\s+[\d#]": ("PGM or PPM", _AS_PNG),
    rb"%PDF": ("PDF", "Take its pictures out with pdfimages -png FILE scan"),
    rb".{4}ftyp|RIFF.{4}AVI |\x1a\x45\xdf\xa3": (
        "a video (MP4, AVI or WebM)",
        "Save its frames in a folder: ffmpeg -i FILE frames/%d.png",
    ),
    rb".{257}ustar": ("a tar archive", _UNPACK),
    rb"7z\xbc\xaf": ("a 7z archive", _UNPACK),
    rb"Rar!": ("a RAR archive", _UNPACK),
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd": ("compressed with bzip2, xz or zstd", _UNPACK),
    rb"\x80[\x02-\x05]": ("a Python pickle", f"Load it yourself if you trust it, {_AS_ARRAY}"),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the file with git lfs pull."),
}


def why_unsupported(head: bytes) -> str:
    if not head:
        return "it is empty."
    for mark, (name, advice) in _KNOWN.items():
        if re.match(mark, head, re.S):
            return f"unsupported format: it is {name}. {advice}"
    return f"unsupported format. GAZE reads {_SUPPORTED}. 3D Slicer can save most others as NIfTI."
