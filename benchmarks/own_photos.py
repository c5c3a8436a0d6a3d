"""Files from `edgecnn fit` beside the usual route: accuracy, speed, size and foreign pictures."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
import usual
from peers import Peers
from rounds import race, ratio
from samples import labelled

from edgecnn import Predictor
from edgecnn.cli.output import print_table
from edgecnn.data.load import load_data
from edgecnn.data.pixels import Pixels
from edgecnn.data.split import sample
from edgecnn.evaluate.labels import accuracy
from edgecnn.measure.machine import this_machine
from edgecnn.networks.description import make_card
from edgecnn.networks.load import load_network
from edgecnn.runtime.card import DISTANCE
from edgecnn.runtime.cpu import CpuEngine
from edgecnn.support.units import duration, percent, size

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path, help="ours, one a seed; ratios are to the first")
parser.add_argument("--fit", required=True, help="class folders that train the baseline")
parser.add_argument("--report", required=True, help="labelled images, for accuracy alone")
parser.add_argument("--foreign", nargs="*", default=[], help="pictures of none of the classes")
parser.add_argument("--work", required=True, type=Path, help="keeps this data's baselines")
parser.add_argument("--seed", type=int, default=0, help="the baseline's")
parser.add_argument("--rounds", type=int, default=40)
args = parser.parse_args()
warnings.simplefilter("ignore")
args.work.mkdir(parents=True, exist_ok=True)

ours = [Predictor(file, threads=1) for file in args.files]
description = {**usual.DESCRIPTION, "labels": ours[0].card.labels}
card = make_card(usual.NAME, {}, description)
fit, report = labelled(args.fit, card), labelled(args.report, card)
pixels = Pixels(report, card.preprocessing).take(np.arange(len(report)))


def baseline(method):
    """Its network, and its accuracy in fp32."""
    kept = args.work / f"{method.__name__}-{args.seed}.pt"
    if not kept.exists():
        torch.save(method(fit, card, args.seed).state_dict(), kept)
    network = load_network(f"timm:{usual.NAME}", kept, description)
    answers = [network.run(image[None]).argmax() for image in pixels]
    return network, accuracy(np.array(answers), report.labels)


def without_distance(file):
    model = onnx.load(file)
    del model.graph.output[1:]
    kept = [node for node in model.graph.node if not node.name.startswith(f"{DISTANCE}:")]
    model.graph.ClearField("node")
    model.graph.node.extend(kept)
    return model.SerializeToString()


baselines = {name: baseline(method) for name, method in usual.METHODS.items()}
better = max(baselines, key=lambda name: baselines[name][1])
calibration = Pixels(sample(fit, 300), card.preprocessing)
images = list(calibration.take(np.arange(len(calibration))))
folder = args.work / f"{usual.METHODS[better].__name__}-{args.seed}"
folder.mkdir(exist_ok=True)
peer_file, [peer] = Peers(baselines[better][0], images, folder, 1, 1).openvino_int8()

own = ours[0].preprocess(report.images[0])[None]
calls = {"peer": partial(peer, pixels[:1]), "ours": lambda: ours[0].run(own).argmax(1)}
for name, model in (("with", args.files[0]), ("without", without_distance(args.files[0]))):
    calls[name] = partial(CpuEngine(model, 1).outputs, own)
times = race(calls, args.rounds)

rows = [(f"{name}, fp32", percent(found), "", "") for name, (_, found) in baselines.items()]
peer_answers = np.array([peer(image[None])[0] for image in pixels])
figures = percent(accuracy(peer_answers, report.labels)), size(peer_file.stat().st_size)
rows.append((f"{better}, NNCF int8", *figures, duration(1e3 * np.median(times["peer"]))))
known = []
for file in args.files:
    predictor = Predictor(file)
    results = predictor.predict_batch(report.images)
    found = accuracy(np.array([result.index for result in results]), report.labels)
    latency = duration(1e3 * np.median(times["ours"])) if file == args.files[0] else ""
    rows.append((file.name, percent(found), size(file.stat().st_size), latency))
    others = [load_data(path).first("train").images for path in args.foreign]
    sets = [results, *map(predictor.predict_batch, others)]
    known.append((file.name, *(percent(100 * np.mean([x.known for x in one])) for one in sets)))
print_table(("Model", "Top-1", "Size", "Latency"), rows)
print_table(("Called known", args.report, *args.foreign), known)
print(f"The baseline's int8 takes {ratio(times['peer'], times['ours'])} times as long as ours.")
cost = 100 * (np.median(times["with"] / times["without"]) - 1)
print(f"The second output costs {cost:.1f}% in time. One thread, {args.rounds} rounds.")
print(f"{len(report):,} images. {this_machine()}")
