"""Our files beside other engines that run MODEL: speed, size and accuracy, in one run."""

import argparse
import hashlib
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from peers import ENGINES, Peers
from rounds import fastest, race, ratio
from samples import labelled

from edgecnn import Predictor
from edgecnn.cli.output import print_table
from edgecnn.data.hashes import stored_hashes
from edgecnn.data.load import load_data
from edgecnn.data.pixels import Pixels
from edgecnn.data.split import sample
from edgecnn.evaluate.compare import compare
from edgecnn.measure.machine import this_machine
from edgecnn.networks.load import load_network
from edgecnn.runtime.result import to_probabilities
from edgecnn.support.units import duration, percent, size

FLOAT_ENGINES = "ort-fp32", "openvino-float", "ncnn", "pytorch"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("files", nargs="+", type=Path, help="ours; ratios are to the first")
parser.add_argument("--fit", required=True, help="images that calibrate the peers")
parser.add_argument("--report", required=True, help="labelled images, for accuracy alone")
parser.add_argument("--work", required=True, type=Path, help="keeps conversions and answers")
parser.add_argument("--peers", nargs="+", default=list(ENGINES), choices=ENGINES)
parser.add_argument("--batch", type=int, default=1)
parser.add_argument("--threads", type=int, help="by default, each engine's best")
parser.add_argument("--rounds", type=int, default=30)
parser.add_argument("--in-openvino", action="store_true", help="also run our first file there")
args = parser.parse_args()
warnings.simplefilter("ignore")

network = load_network(args.model, None, {})
rule, work = network.card.preprocessing, args.work / network.card.source.sha256[:12]
work.mkdir(parents=True, exist_ok=True)
# NNCF's guide asks for 300 photos. Small pictures come in more.
fit = Pixels(sample(load_data(args.fit).first("train"), max(300, min(32 * rule.batch, 1000))), rule)
peers = Peers(network, list(fit.take(np.arange(len(fit)))), work, args.batch, args.threads)
report = labelled(args.report, network.card)

entries = {}  # name: (file, call, the preprocessing that it takes)
runs = [(file.name, file, "cpu") for file in args.files]
if args.in_openvino:
    runs.append((f"{args.files[0].name} in OpenVINO", args.files[0], "openvino"))
for name, file, provider in runs:
    ours = Predictor(file, provider, args.threads, max_batch=args.batch)
    entries[name] = file, lambda x, run=ours.run: run(x).argmax(1), ours.card.preprocessing
prepared = {r: Pixels(report, r) for r in {rule, *(entry[2] for entry in entries.values())}}
batches = {r: pixels.take(np.arange(args.batch)) for r, pixels in prepared.items()}


def best(calls, rule):
    return fastest([partial(call, batches[rule]) for call in calls]).func


for name in dict.fromkeys(["ort-fp32", *args.peers]):
    file, calls = ENGINES[name](peers)
    # `partial` flattens a partial, so PyTorch's calls are wrapped to keep their module.
    entries[name] = file, best([lambda x, call=call: call(x) for call in calls], rule), rule


def original_probabilities():
    """The network's own for the report images, which are kept too."""
    kept = work / f"{hashlib.sha256(stored_hashes(report).tobytes()).hexdigest()[:16]}.npy"
    if not kept.exists():
        outputs = np.concatenate(list(map(network.run, prepared[rule].batches("The original"))))
        np.save(kept, to_probabilities(outputs, network.card.output))
    return np.load(kept)


def answers(name):
    """One-hot answers for the report images, kept under the hash of the file that gave them."""
    file, call, own = entries[name]
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256")
    digest.update(name.encode() + stored_hashes(report).tobytes())
    kept = work / f"{digest.hexdigest()[:16]}.npy"
    if not kept.exists():
        starts = range(0, len(report), args.batch)
        wrapped = (np.arange(start, start + args.batch) % len(report) for start in starts)
        np.save(kept, np.concatenate([call(prepared[own].take(i)) for i in wrapped])[: len(report)])
    return np.eye(len(network.card.labels))[np.load(kept)]


times = race({n: partial(call, batches[r]) for n, (_, call, r) in entries.items()}, args.rounds)
reference, rows = original_probabilities(), []
for name, (file, call, own) in entries.items():
    figures = percent(100 * np.mean(reference.argmax(1) == report.labels)), "-", "-", "-"
    if name in FLOAT_ENGINES:  # the original again, so a few answers are check enough
        few = np.concatenate(
            [call(prepared[own].take(np.arange(args.batch) + i)) for i in range(8)]
        )
        assert (few[:: args.batch] == reference[:8].argmax(1)).sum() >= 7, f"{name} is set up wrong"
    else:
        found = compare(reference, answers(name), "probabilities", report.labels)
        figures = percent(found.accuracy), percent(found.agreement), found.drop, found.estimate
    latency = duration(1e3 * np.median(times[name]) / args.batch)
    speed = ratio(times[name], times[args.files[0].name])
    rows.append((name, latency, speed, size(file.stat().st_size) if file else "-", *figures))
columns = "Engine", "Per image", "Time / ours", "Size", "Top-1", "Agreement", "Drop", "Estimate"
print_table(columns, rows)
print(f"Batch {args.batch}, {args.rounds} rounds, {len(report):,} images. {this_machine()}")
