"""Findings about work that should happen once, and happens again and again."""

from __future__ import annotations

from typing import Iterator

from profhooks.analysis.findings.ledger import Cause, Ledger, chief, most_often, named
from profhooks.analysis.job.account import total_us
from profhooks.trace.job_log import (
    CHECKPOINT,
    COLD_RUNS,
    OPS,
    PYTHON,
    RESTART,
    RETRACING,
    SESSION_SETUP,
    Part,
    Retrace,
)
from profhooks.units import plural, short_source

# A healthy job adds ops or traces once or twice more: for its first evaluation, or a last, smaller batch.
_LEAST_REPEATS = 3

_RESTART_ADVICE = {
    "estimator": "Call train() once for all steps, or use train_and_evaluate: each call builds and restores anew.",
    "keras": "Call fit() once, with epochs=, and do the work between calls in a callback.",
    "session": "Build the graph and open the session once, before the loop.",
}
_RETRACING_ADVICE = {
    "value": "Pass {} as a tensor or hold it in a tf.Variable: each new Python value makes a new graph.",
    "shape": "Give tf.function an input_signature with None where the size of {} varies, or pad to a few sizes.",
    "dtype": "Cast {} to one dtype before the call.",
    "object": "Pass the same object as {} each time, or pass only its tensors.",
    "function": "Make the tf.function once, before the loop, and call that.",
}
_CHANGES = {"value": "a new Python value", "shape": "a new shape", "dtype": "a new dtype", "object": "a new object"}


def _graph_work(ledger: Ledger) -> list[Part]:
    """Adding ops, and the cold runs that follow."""
    cold = [part for part in ledger.unexplained(COLD_RUNS) if part.activity != RETRACING]
    return cold + ledger.unexplained(PYTHON, activity=OPS)


def session_restarts(ledger: Ledger) -> Iterator[Cause]:
    setups = ledger.unexplained(SESSION_SETUP)
    parts = setups + _graph_work(ledger) + ledger.unexplained(CHECKPOINT, activity=RESTART)
    lost_us = total_us(parts) - ledger.displaced_us()
    if most_often(setups) >= 2 and ledger.matters(lost_us):
        source = chief(setups).source or ledger.log.source
        message = (
            f"Training was set up again {most_often(setups):,} times{_at(source)}. "
            f"That and the cold runs after it take {ledger.amount(lost_us)}."
        )
        advice = _RESTART_ADVICE.get(ledger.log.interface, _RESTART_ADVICE["session"])
        yield Cause("session_restarts", message, advice, source, lost_us, parts, is_estimate=not ledger.warm_run_us)


def graph_growth(ledger: Ledger) -> Iterator[Cause]:
    growth, parts = ledger.log.growth, _graph_work(ledger)
    lost_us = total_us(parts) - ledger.displaced_us()
    if growth and growth.steps >= _LEAST_REPEATS and ledger.matters(lost_us):
        message = (
            f"The graph grew by {plural(growth.ops, 'op')} in {plural(growth.steps, 'step')}{_at(growth.source)}. "
            f"Adding them and the cold runs after it take {ledger.amount(lost_us)}."
        )
        advice = (
            "Build those ops once, before the loop, and feed what changes through a placeholder. "
            "graph.finalize() then exposes any that are left."
        )
        yield Cause("graph_growth", message, advice, growth.source, lost_us, parts, is_estimate=not ledger.warm_run_us)


def retracing(ledger: Ledger) -> Iterator[Cause]:
    parts = ledger.unexplained(COLD_RUNS, activity=RETRACING)
    lost_us = total_us(parts) - ledger.displaced_us()
    if not ledger.matters(lost_us):
        return
    costliest = chief(parts)
    repeated = [retrace for retrace in ledger.log.retraces if retrace.count >= _LEAST_REPEATS]
    retrace = max(
        repeated,
        key=lambda retrace: (retrace.function == costliest.name, retrace.count),
        default=None if ledger.log.retraces else Retrace(costliest.name, costliest.source, costliest.count),
    )
    if retrace and retrace.count >= _LEAST_REPEATS:
        source = retrace.source or costliest.source or ledger.log.source
        message = (
            f"{named(retrace.function, source)} was {'compiled by XLA' if retrace.is_compile else 'traced'} again "
            f"{retrace.count:,} times{_reason(retrace)}. That takes {ledger.amount(lost_us)}."
        )
        advice = _retracing_advice(retrace, ledger.log.interface)
        yield Cause("retracing", message, advice, source, lost_us, parts, is_estimate=not ledger.warm_run_us)


def _reason(retrace: Retrace) -> str:
    if retrace.change == "function":
        return ", because the function is made anew"
    if retrace.change in _CHANGES:
        return f", because {retrace.argument or 'an argument'} had {_CHANGES[retrace.change]}"
    return f", because {retrace.argument} changed" if retrace.argument else ""


def _retracing_advice(retrace: Retrace, interface: str) -> str:
    argument = retrace.argument or "that argument"
    if retrace.is_compile and retrace.change in (None, "shape"):
        return "XLA compiles for each new shape. Pad batches to one size or a few, or set jit_compile=False."
    if interface == "keras" and retrace.change == "function":
        return "Build and compile the model once, before the loop."
    if interface == "keras" and retrace.change == "shape":
        return "Pad batches to one size or a few, or give fit() a dataset with None where sizes vary."
    general = "Make the tf.function once, pass it tensors and not Python values, and give it an input_signature."
    return _RETRACING_ADVICE.get(retrace.change or "", general).format(argument)


def _at(source: str | None) -> str:
    return f", at {short_source(source)}" if source else ""
