"""Choosing and searching, on made-up candidates and a made-up clock."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from edgecnn.compress.plan import Plan
from edgecnn.compress.students import Design
from edgecnn.evaluate.budget import Budget
from edgecnn.evaluate.drop import Drop
from edgecnn.measure import race
from edgecnn.search import cuts
from edgecnn.search.candidate import Candidate, Recipe
from edgecnn.search.policy import Policy
from tests.helpers import comparison


def made_up(name, speedup, drop, images=5000, estimate=None, recipe=None, size=100):
    """A cut candidate, unless `recipe` says otherwise, that loses `drop` points on labels."""
    recipe = recipe or Recipe("int8", plan=Plan(()))
    found = comparison(images, round(drop * images / 100))
    guess = replace(found.estimate, points=drop if estimate is None else estimate)
    return Candidate(
        name, recipe.kind, "int8", recipe, size, found, guess, None, 10 / speedup, speedup
    )


def order(budget, *candidates, tries=1):
    return [candidate.name for candidate in Policy(budget, tries).ranked(candidates)]


def test_the_fastest_within_the_limits_wins():
    slow, fast = made_up("slow", 1.5, 0.1), made_up("fast", 2, 0.8)
    over, large = made_up("over", 3, 1.2), made_up("large", 4, 0.1, size=101)
    budget = Budget(max_bytes=100)
    assert order(budget, slow, over, large, fast) == ["fast", "slow"]
    assert [Policy(budget).miss(c) for c in (over, large, fast)] == ["accuracy", "size", None]
    assert order(Budget(max_latency_ms=6), slow, fast) == ["fast"]


def test_a_tie_in_speed_goes_to_accuracy():
    harsh, mild = made_up("harsh", 2.33, 0.9), made_up("mild", 2.30, 0.2)
    assert order(Budget(), harsh, mild) == ["mild", "harsh"]
    plain = made_up("any name", 1, 0, recipe=Recipe("int8"))
    assert order(Budget(), made_up("plain", 1.02, 0.5), plain)[0] == "any name"


def test_a_speedup_asks_for_the_most_accurate_and_keeps_the_drop_limit():
    tried = made_up("slow", 1.9, 0), made_up("mild", 2.1, 1.5), made_up("harsh", 3, 2.3)
    assert order(Budget(3, speedup=2), *tried) == ["mild", "harsh"]
    assert order(Budget(1, speedup=2), *tried) == []


def test_a_lucky_zero_on_few_labels_is_not_chosen():
    lucky, fair = (
        made_up(n, 3, 0, images=40, estimate=e) for n, e in (("lucky", 4), ("fair", 0.2))
    )
    plain = made_up("plain", 1, 0, images=40, recipe=Recipe("int8"))
    assert order(Budget(), lucky, plain, fair) == ["fair", "plain", "lucky"]
    assert Policy(Budget()).ruling(fair).verdict == "cannot tell"


def test_more_tries_need_more_proof():
    candidate = made_up("one", 2, 0.4, images=500)
    assert [Policy(Budget(), n).ruling(candidate).verdict for n in (1, 20)] == [
        "within",
        "cannot tell",
    ]


def test_test_images_give_or_withhold_a_pass_but_reject_nothing():
    policy, few, many = Policy(Budget(), 20), made_up("few", 2, 0, images=50), made_up("many", 2, 0)
    assert policy.ruling(few, comparison(200)).verdict == "within"
    assert policy.ruling(many, comparison(20)).verdict == "within"
    doubted = policy.ruling(many, comparison(200, 20))
    assert doubted.verdict == "cannot tell" and "test images" in doubted.reason


class Simulation:
    """Stands in for the builder, the standings and the planner. A plan's error is its aim."""

    def __init__(self, monkeypatch, folder, budget, speed_of, drop_of, overhead=5):
        self.budget, self.policy = budget, Policy(budget)
        self.folder, self.speed_of, self.drop_of = folder, speed_of, drop_of
        self.candidates, self.races, self.target, self.baseline_ms = [], [], None, 10
        self.race = SimpleNamespace(run=self.races.append, speedup=lambda r: speed_of(r.plan.error))
        self.now, self.learn_size, self.delivered_size = 0.0, lambda *_: None, lambda _: 100
        self.last, self.overhead = Recipe("int8"), overhead
        monkeypatch.setattr(cuts, "monotonic", lambda: self.now)
        cuts.CutSearch(self, self, self, [self.last], deadline=1000, overhead=overhead).run()

    def next_name(self):
        return f"try{len(self.candidates)}"

    def plan(self, aim):
        return Plan((aim,), error=aim)

    def write(self, recipe, name, is_draft=False):
        earlier = self.last.distill_seconds if recipe.plan == self.last.plan else 0
        self.now, self.last = self.now + self.overhead + recipe.distill_seconds - earlier, recipe
        (self.folder / name).touch()
        return self.folder / name

    def build(self, recipe, target, name):
        self.write(recipe, name)
        aim = recipe.plan.error
        return made_up(
            name, self.speed_of(aim), self.drop_of(aim, recipe.distill_seconds), recipe=recipe
        )

    def add(self, new):
        self.candidates += new
        return new


def test_a_speedup_takes_the_mildest_plan_of_those_that_time_alike(monkeypatch, tmp_path):
    def speed_of(aim):  # all beyond the first cuts gains nothing, and noise favours the harshest
        return 2.32 if aim > 2.05 else 2.33

    run = Simulation(monkeypatch, tmp_path, Budget(3, speedup=2.1), speed_of, lambda aim, _: aim)
    drafts = list(run.races[-1])
    assert len(drafts) == len(run.races) > 2  # each new plan was timed beside all the earlier ones
    assert {c.recipe.plan.error for c in run.candidates} == {min(r.plan.error for r in drafts)}
    assert run.candidates[-1].recipe.distill_seconds > 900 and run.now <= 1000


def test_a_speedup_is_not_staked_on_a_plan_that_only_just_reaches_it(monkeypatch, tmp_path):
    def speed_of(aim):
        return 2.01 if aim < 2.05 else 2.1

    run = Simulation(monkeypatch, tmp_path, Budget(3, speedup=2), speed_of, lambda aim, _: aim)
    assert run.candidates[-1].speedup == 2.1


def test_slow_drafts_leave_time_to_learn_once_one_is_fast_enough(monkeypatch, tmp_path):
    run = Simulation(
        monkeypatch, tmp_path, Budget(3, speedup=2), lambda _: 2.3, lambda *_: 1, overhead=110
    )
    assert run.candidates[-1].recipe.distill_seconds > 500


def test_a_speedup_corrects_a_cost_model_that_is_off(monkeypatch, tmp_path):
    run = Simulation(
        monkeypatch, tmp_path, Budget(3, speedup=2), lambda aim: 0.6 * aim, lambda *_: 1
    )
    assert 2 < run.policy.ranked(run.candidates)[0].speedup < 2.2


@pytest.mark.parametrize("limit", [1.3, 2.5, 6])
def test_the_search_closes_in_on_the_fastest_accurate_aim(monkeypatch, tmp_path, limit):
    def drop_of(aim, seconds):
        return 0.5 if aim <= limit * (1.25 if seconds > 100 else 1) else 3

    run = Simulation(monkeypatch, tmp_path, Budget(), lambda aim: aim, drop_of)
    assert limit < run.policy.ranked(run.candidates)[0].speedup <= 1.25 * limit
    assert 950 < run.now <= 1000


def test_a_race_is_not_swayed_by_a_drifting_machine(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def workload(seconds, target):
        def call():
            clock.now += seconds * (1 + clock.now / 2)  # the machine slows down severalfold

        return SimpleNamespace(call=call)

    monkeypatch.setattr("edgecnn.measure.latency.perf_counter", lambda: clock.now)
    monkeypatch.setattr(race, "load_workload", workload)
    contest = race.Race(0.012, None)
    contest.run({"a": 0.006, "b": 0.004})
    contest.run({"b": 0.004})
    assert [contest.speedup(key) for key in "ab"] == pytest.approx([2, 3], rel=0.04)


@pytest.mark.parametrize(
    ("images", "lost", "near_tie", "verdict"),
    [(80, 1, True, "cannot tell"), (80, 1, False, "over"), (200, 4, True, "over")],
)
def test_a_near_tie_among_few_labels_is_no_reason_to_leave_int8(images, lost, near_tie, verdict):
    losses = np.repeat([0.02 if near_tie else 0.95, 0], [lost, images - lost])
    found = replace(comparison(images, lost), estimate=Drop.of(losses, estimated=True))
    candidate = Candidate("plain", "plain", "int8", Recipe("int8"), 100, found, found.estimate)
    assert Policy(Budget()).ruling(candidate).verdict == verdict


def test_a_cut_that_learnt_for_longer_replaces_its_start():
    short, long = made_up("short", 2, 0.5, 100), made_up("long", 2, 0.7, 100)
    other = made_up("other", 2, 0.6, 100, recipe=Recipe("int8", plan=Plan((), 0.75)))
    tried = short, replace(long, distilled_steps=900), other
    assert order(Budget(3, speedup=2), *tried) == ["other", "long"]


def student(name, drop, steps, estimate=6, side=192):
    found = made_up(name, 20, drop, 100, estimate, Recipe("int8", student=Design(side)))
    return replace(found, distilled_steps=steps)


def test_a_student_goes_by_labels_and_a_longer_taught_one_replaces_it():
    plain = made_up("plain", 1, 0, 100, recipe=Recipe("int8"))
    short, long, failed = student("short", 0, 50), student("long", 1, 900), student("bad", 4, 900)
    assert order(Budget(), plain, short, long) == ["long", "plain"]
    assert order(Budget(), plain, short, failed) == ["short", "plain"]
    assert order(Budget(3, speedup=2), short, student("other", 2, 900, 1, 96))[0] == "short"
