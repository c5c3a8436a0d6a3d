"""Classify images, measure latency, or check the model on this machine."""

import argparse
import json
import sys
import time

import numpy as np

from . import load
from .runtime.errors import EdgeCNNError, ImageError
from .runtime.predictor import Predictor
from .runtime.result import THRESHOLD


def predict(predictor: Predictor, images: list[str], threshold: float) -> int:
    status = 0
    results = predictor.predict_stream(images, yield_errors=True)
    for image, result in zip(images, results, strict=True):
        if isinstance(result, ImageError):
            print(json.dumps({"image": image, "error": str(result)}), file=sys.stderr)
            status = 2
        else:
            top = [guess._asdict() for guess in result.top(5)]
            line = {"image": image, "index": result.index, "top": top}
            if predictor.card.is_multi_label:
                line["labels"] = result.labels(threshold)
            if result.known is not None:
                line["known"] = result.known
            print(json.dumps(line))
    return status


def bench(predictor: Predictor) -> int:
    pixels = np.zeros((1, *predictor.card.preprocessing.shape), np.uint8)
    predictor.run(pixels)
    marks = [time.perf_counter()]
    while len(marks) <= 10 or marks[-1] - marks[0] < 2:
        predictor.run(pixels)
        marks.append(time.perf_counter())
    times = 1e3 * np.diff(marks)
    found = {f"p{rank}_ms": round(float(np.percentile(times, rank)), 4) for rank in (50, 90, 99)}
    print(json.dumps({"provider": predictor.provider, "runs": len(times), **found}))
    return 0


def self_test(predictor: Predictor) -> int:
    check = predictor.self_check()
    print(json.dumps(vars(check)))
    return 0 if check.passed else 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="edgecnn_model", description=__doc__)
    parser.add_argument("command", choices=["predict", "bench", "self-test"])
    parser.add_argument("images", nargs="*")
    parser.add_argument("--provider", choices=["cpu", "cuda", "openvino"], default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument(
        "--threshold", type=float, default=THRESHOLD, help="for a multi-label model"
    )
    parser.add_argument("--bit-depth", type=int, help="of 16-bit pictures that do not say")
    args = parser.parse_intermixed_args()
    if bool(args.images) != (args.command == "predict"):
        parser.error("predict takes images, and the other commands take none")
    try:
        predictor = load(args.provider, args.threads, bit_depth=args.bit_depth)
        if args.command == "predict":
            sys.exit(predict(predictor, args.images, args.threshold))
        sys.exit(bench(predictor) if args.command == "bench" else self_test(predictor))
    except EdgeCNNError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
