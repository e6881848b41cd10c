"""torchvision's ops that are exact keep the verdict, and those that only look so do not."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest

import samebits
import torch

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Palette images"),
]


@pytest.fixture
def vision():
    return pytest.importorskip("torchvision")


def reported():
    return [finding.op for finding in samebits.status().findings]


def crowded_boxes(count, dtype=torch.float32):
    """With scores, many of which tie."""
    random = np.random.default_rng(count)
    corners = random.uniform(0, 100, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(0, 40, (count, 2))])
    return torch.tensor(boxes).to(dtype), torch.tensor(random.integers(0, 64, count) / 64).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_nms_keeps_the_boxes_that_torchvision_keeps(vision, dtype):
    inputs = [crowded_boxes(count, dtype) for count in (0, 1, 7, 1500)]
    boxes, scores = crowded_boxes(300, dtype)
    boxes[::7, 1], boxes[::11, 2], boxes[::13], scores[::17] = torch.nan, torch.inf, 5, torch.nan
    inputs += [(boxes, scores), (boxes.T.contiguous().T[::2], scores[::2])]
    calls = [(*pair, threshold) for pair in inputs for threshold in (-1, 0, 0.3, 0.7, 1)]
    expected = [vision.ops.nms(*call).tolist() for call in calls]
    samebits.enable(strict=True)
    assert [vision.ops.nms(*call).tolist() for call in calls] == expected


@pytest.mark.usefixtures("strict")
def test_nms_rounds_each_step_and_not_the_threshold(vision):
    for pair in crowded_boxes(400)[0].numpy().reshape(-1, 2, 4) / np.float32([9, 9, 1, 1]):
        sides = np.maximum(pair[:, 2:].min(0) - pair[:, :2].max(0), 0)
        areas = (pair[:, 2:] - pair[:, :2]).prod(1)
        overlap = float(sides.prod() / (areas.sum() - sides.prod()))
        boxes, scores = torch.tensor(pair), torch.ones(2)
        assert vision.ops.nms(boxes, scores, overlap).tolist() == [0, 1]
        assert vision.ops.nms(boxes, scores, np.nextafter(overlap, -1)).tolist() == [0]


@pytest.mark.usefixtures("lenient")
def test_nms_widens_16_bits_and_leaves_errors_to_torchvision(vision):
    boxes, scores = crowded_boxes(200, torch.float16)
    expected = vision.ops.nms(boxes.float(), scores.float(), 0.5)
    assert vision.ops.nms(boxes, scores, 0.5).equal(expected)
    with pytest.raises(RuntimeError, match="same number of elements"):
        vision.ops.nms(boxes.float(), scores[1:].float(), 0.5)
    assert reported() == []


def test_batched_nms_on_a_gpu_would_take_the_cpus_route(vision):
    # So far apart, the classes lose most bits of their coordinates.
    calls = [(*crowded_boxes(n), torch.arange(n) % 3 * 10**6, 0.5) for n in (1000, 1001)]

    def on_a_gpu():
        return [vision.ops.boxes._batched_nms_coordinate_trick(*call).tolist() for call in calls]

    stock = on_a_gpu()
    samebits.enable(strict=True)
    on_the_cpu = [vision.ops.batched_nms(*call).tolist() for call in calls]
    assert on_a_gpu() == on_the_cpu
    assert (stock[0] == on_the_cpu[0], stock[1] == on_the_cpu[1]) == (True, False)


PIXELS = np.random.default_rng(0).integers(0, 256, (9, 16, 4), np.uint8)


def as_tensor(file):
    return torch.frombuffer(bytearray(file), dtype=torch.uint8)


def encoded(pixels, kind, **options):
    file = io.BytesIO()
    pytest.importorskip("PIL.Image").fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def pillows_pixels(file, mode):
    image = pytest.importorskip("PIL.Image").open(io.BytesIO(file)).convert(mode)
    return torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)


@pytest.mark.usefixtures("strict")
def test_lossless_files_keep_the_verdict(vision, tmp_path):
    image = torch.tensor(PIXELS[..., :3]).permute(2, 0, 1)
    assert vision.io.decode_png(vision.io.encode_png(image)).equal(image)
    for decode, file in (
        (vision.io.decode_png, encoded(PIXELS, "png")),
        (vision.io.decode_gif, encoded(PIXELS[..., :3], "gif")),
        (vision.io.decode_webp, encoded(PIXELS, "webp", lossless=True)),
        (vision.io.decode_webp, encoded(PIXELS, "webp", lossless=True, icc_profile=b"VP8 odd")),
    ):
        vision.io.write_file(str(tmp_path / "image"), as_tensor(file))
        assert decode(as_tensor(file))[:3].equal(pillows_pixels(file, "RGB"))
        assert vision.io.read_image(str(tmp_path / "image"))[:3].equal(pillows_pixels(file, "RGB"))


@pytest.mark.usefixtures("lenient")
@pytest.mark.parametrize(
    ("decoder", "kind", "options"),
    [
        ("decode_jpeg", "jpeg", {}),
        ("decode_image", "jpeg", {}),
        ("decode_webp", "webp", {}),
        ("decode_image", "webp", {"icc_profile": b"VP8L"}),
    ],
)
def test_lossy_files_are_reported(vision, decoder, kind, options):
    getattr(vision.io, decoder)(as_tensor(encoded(PIXELS[..., :3], kind, **options)))
    assert (samebits.status().verdict, reported()) == ("unverified", [f"image::{decoder}"])


@pytest.mark.usefixtures("lenient")
def test_a_damaged_file_raises_torchvisions_error(vision):
    for file in (encoded(PIXELS, "png"), encoded(PIXELS, "webp", lossless=True, icc_profile=b"a")):
        for length in range(60):
            with pytest.raises(RuntimeError):
                vision.io.decode_image(as_tensor(file)[:length], mode="RGB_ALPHA")
    assert reported() == []


GRAY, COLOR, PALETTE, GRAY_ALPHA, COLOR_ALPHA = 0, 2, 3, 4, 6
CHANNELS = {GRAY: 1, COLOR: 3, PALETTE: 1, GRAY_ALPHA: 2, COLOR_ALPHA: 4}
PNG_KINDS = [
    *itertools.product([GRAY], [1, 4, 8, 16], [False]),
    *itertools.product([COLOR, GRAY_ALPHA, COLOR_ALPHA], [8, 16], [False]),
    *itertools.product([PALETTE], [1, 4, 8], [False, True]),
]


def png(color_type, depth, is_transparent):
    """Pillow cannot write every kind."""
    random = np.random.default_rng(0).bytes
    rows = b"".join(b"\0" + random(2 * depth * CHANNELS[color_type]) for _ in range(9))
    chunks = [b"IHDR" + struct.pack(">IIBB3x", 16, 9, depth, color_type)]
    chunks += [b"PLTE" + random(3 << depth)] if color_type == PALETTE else []
    chunks += [b"tRNS" + random(2)] if is_transparent else []
    chunks += [b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize(("color_type", "depth", "is_transparent"), PNG_KINDS)
def test_a_png_keeps_the_verdict_only_where_its_pixels_are_defined(
    vision, color_type, depth, is_transparent
):
    file = png(color_type, depth, is_transparent)
    own_mode = {GRAY: "L", COLOR: "RGB", PALETTE: "P", GRAY_ALPHA: "LA", COLOR_ALPHA: "RGBA"}
    for mode, pillows_mode, is_exact in (
        ("UNCHANGED", own_mode[color_type], color_type != PALETTE or depth == 8),
        ("GRAY", "L", color_type in (GRAY, GRAY_ALPHA)),
        ("GRAY_ALPHA", "LA", color_type in (GRAY, GRAY_ALPHA)),
        ("RGB", "RGB", True),
        ("RGB_ALPHA", "RGBA", color_type != PALETTE or is_transparent),
    ):
        if not is_exact:
            with pytest.raises(RuntimeError, match="is not exact for this image format and mode"):
                vision.io.decode_image(as_tensor(file), mode=mode)
            continue
        pixels = vision.io.decode_image(as_tensor(file), mode=mode)
        if depth == 16:  # which Pillow narrows
            stored = np.frombuffer(zlib.decompress(file[41:-16]), np.uint8).reshape(9, -1)[:, 1:]
            first_channel = stored.copy().view(">u2")[:, :: CHANNELS[color_type]]
            assert pixels[0].tolist() == first_channel.tolist(), mode
            continue
        expected = pillows_pixels(file, pillows_mode)
        if color_type == GRAY and pillows_mode.endswith("A"):
            expected[-1] = 2**depth - 1  # torchvision's opaque
        assert pixels.equal(expected), mode
