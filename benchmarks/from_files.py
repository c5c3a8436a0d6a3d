"""From files to labels, beside the usual loops, all on one model file."""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from peers import openvino_calls
from PIL import Image
from rounds import fastest, race, ratio
from samples import as_phone_photo
from torchvision import transforms

import edgecnn
from edgecnn import Predictor
from edgecnn.cli.output import print_table
from edgecnn.data.load import load_data
from edgecnn.measure.machine import this_machine
from edgecnn.runtime import second_graph
from edgecnn.runtime.cores import usable_cores
from edgecnn.runtime.session import ort
from edgecnn.support.units import duration

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("data", help="photos, or a data set whose images are saved as PNGs")
parser.add_argument("--count", type=int, default=1000)
parser.add_argument("--large", action="store_true", help="enlarge the photos to 12 megapixels")
parser.add_argument("--p3", action="store_true", help="save those in Display P3, as phones do")
parser.add_argument("--rounds", type=int, default=5)
args = parser.parse_args()
ours = Predictor(args.file)
rule, grey = ours.card.preprocessing, ours.card.preprocessing.channels == 1


def with_torchvision():
    method = transforms.InterpolationMode(rule.interpolation)
    resize = transforms.Resize(rule.shorter_side or rule.shape[:2], method)
    steps = transforms.Compose([resize, transforms.CenterCrop(rule.shape[:2])])
    session = ort.InferenceSession(args.file, providers=["CPUExecutionProvider"])

    def one(path):
        pixels = np.asarray(steps(Image.open(path).convert("L" if grey else "RGB")))
        return session.run(None, {"image": pixels.reshape(1, *rule.shape)})[0].argmax()

    return lambda paths: list(map(one, paths))


def in_openvino():
    import openvino

    blank = np.zeros((1, *rule.shape), np.uint8)
    graph = second_graph.unpack(args.file) or args.file  # the one that OpenVINO runs faster
    calls = openvino_calls(openvino.Core().read_model(graph), 1, sorted({1, usable_cores()}))
    call = fastest([partial(call, blank) for call in calls]).func
    return lambda batch: call(batch)[0]


def in_ort():
    session = ort.InferenceSession(args.file, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"image": batch})[0].argmax()


def with_opencv(flags, classify):
    def one(path):
        image = cv2.imread(path, flags)
        if rule.shorter_side:
            keep = [min(image.shape[:2]) * side // rule.shorter_side for side in rule.shape[:2]]
            top, left = (np.array(image.shape[:2]) - keep) // 2
            image = image[top : top + keep[0], left : left + keep[1]]
        if image.shape[:2] != size:  # INTER_AREA is its only filter that does not alias
            image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
        return classify(image[None, ..., None] if grey else image[None])

    size = rule.shape[:2]
    return lambda paths: list(map(one, paths))


def through_predictor(paths):
    results = map(ours.predict, paths) if args.large else ours.predict_batch(paths)
    return [result.index for result in results]


def through_command(paths):
    """What `edgecnn predict` calls. It opens the model and starts its workers on the clock."""
    return [found.index for found in edgecnn.predict(args.file, *paths, processes=None)]


def saved(image, stem):
    if args.large:
        stem.with_suffix(".jpg").write_bytes(as_phone_photo(image, p3=args.p3))
    elif not isinstance(image, str):
        Image.fromarray(image.squeeze()).save(stem.with_suffix(".png"))
    else:
        return image
    return str(stem.with_suffix(".jpg" if args.large else ".png"))


def main():
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        images = load_data(args.data).first("test", "train").images[: args.count]
        paths = list(pool.map(saved, images, [Path(scratch, str(i)) for i in range(len(images))]))
        reading = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
        loops = {
            "edgecnn": through_predictor,
            "Pillow, torchvision, ORT": with_torchvision(),
            "OpenCV, OpenVINO": with_opencv(reading, in_openvino()),
            "OpenCV, ORT": with_opencv(reading, in_ort()),
        }
        if args.large:
            eighth = cv2.IMREAD_REDUCED_GRAYSCALE_8 | reading
            loops["OpenCV at 1/8 scale, OpenVINO"] = with_opencv(eighth, in_openvino())
        else:
            loops["edgecnn.predict, in processes"] = through_command
        answers = {name: np.array(loop(paths[:100])) for name, loop in loops.items()}
        assert all((found == answers["edgecnn"]).mean() > 0.6 for found in answers.values())
        calls = {name: partial(loop, paths) for name, loop in loops.items()}
        pixels, alone = np.stack(list(map(ours.preprocess, paths))), Predictor(args.file, threads=1)
        parts = {
            "inference": partial(ours.run, pixels),
            "one thread": lambda: alone.run(np.stack(list(map(alone.preprocess, paths)))),
        }
        times = race(calls | parts, args.rounds, turn=0)
    bound = np.maximum(times.pop("inference"), times.pop("one thread") / usable_cores())
    rows = [
        (name, duration(1e3 * np.median(seconds) / len(paths)), ratio(seconds, times["edgecnn"]))
        for name, seconds in {**times, "Bound: inference, or all work / cores": bound}.items()
    ]
    print_table(("Loop", "Per image", "Time / ours"), rows)
    print(f"{len(paths):,} files, {args.rounds} rounds. {this_machine()}")


if __name__ == "__main__":  # worker processes import this file
    main()
