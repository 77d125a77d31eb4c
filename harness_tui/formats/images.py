"""Converts an image to a format and size that every provider accepts."""

import base64
import io

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from harness_tui.errors import ToolError, explain
from harness_tui.protocol.data import Attachment

MAX_SIDE = 2000  # Anthropic's limit, once a request holds over 20 images.
MAX_BYTES = 3_700_000  # As Base64, that is within Anthropic's 5 MB.
_SENT_AS = {"PNG": "image/png", "JPEG": "image/jpeg", "WEBP": "image/webp"}
_READ = (*_SENT_AS, "GIF", "BMP", "TIFF")


def attachment(name: str, data: bytes) -> tuple[Attachment, str] | None:
    """The image with a line that describes it, or None if the data is no image."""
    try:
        with Image.open(io.BytesIO(data), formats=_READ) as image:
            image.load()
            sent, media_type, size = _fitted(image, data)
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ToolError(f"{name} is an image that cannot be read: {explain(error).rstrip('.')}.") from error
    scaled = f", shown at {size[0]}×{size[1]}" if size != image.size else ""
    description = f"{name} is an image of {image.width}×{image.height} pixels{scaled}."
    return Attachment(name, base64.b64encode(sent).decode(), media_type), description


def _fitted(image: Image.Image, data: bytes) -> tuple[bytes, str, tuple[int, int]]:
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if image.format in _SENT_AS and is_upright and max(image.size) <= MAX_SIDE and len(data) <= MAX_BYTES:
        return data, _SENT_AS[image.format], image.size
    small = ImageOps.exif_transpose(image).convert("RGBA" if image.has_transparency_data else "RGB")
    small.thumbnail((MAX_SIDE, MAX_SIDE))
    if image.format != "JPEG":
        small.save(lossless := io.BytesIO(), "PNG")
        if lossless.tell() <= MAX_BYTES:
            return lossless.getvalue(), _SENT_AS["PNG"], small.size
    small.convert("RGB").save(lossy := io.BytesIO(), "JPEG", quality=80)
    return lossy.getvalue(), _SENT_AS["JPEG"], small.size
