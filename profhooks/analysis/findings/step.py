"""Findings about where one step's time goes. docs/time.md lists the thresholds."""

from __future__ import annotations

from typing import Iterator

from profhooks.analysis.findings.finding import Diagnosis
from profhooks.analysis.findings.losses import LEAST_SAVING_SHARE, losses
from profhooks.analysis.findings.rules import Facts, rule
from profhooks.analysis.time.dense_tables import Cause, DenseTable
from profhooks.analysis.time.symptoms import DOMINANT_SHARE, TINY_OP_US, Symptoms
from profhooks.trace.job_log import SUMMARY
from profhooks.units import format_bytes, plural

# A small network's largest product is most of its step, and is simply the work.
_LEAST_PRODUCT_SHARE, _LEAST_PRODUCT_US = 0.8, 10_000


@rule
def transfer_bound(facts: Facts) -> Iterator[Diagnosis]:
    for loss in losses(facts, lambda step: step.transfer_wait.duration_us, least_share=0.2):
        ops, copied_bytes = loss.step.transfer_wait.ops, loss.step.transfer_bytes
        size = f" ({format_bytes(copied_bytes)} in all)" if copied_bytes else ""
        yield loss.explained(
            "transfer_bound",
            f"{loss.amount} is spent only copying tensors{size}; the slowest copy is {ops[0]}.",
            "Keep tensors on the device that uses them, fetch and feed less, or prefetch inputs to the device.",
            ops,
        )


@rule
def cpu_fallback(facts: Facts) -> Iterator[Diagnosis]:
    for loss in losses(facts, lambda step: step.cpu_work.duration_us, least_share=0.1):
        ops = loss.step.cpu_work.ops
        yield loss.explained(
            "cpu_fallback",
            f"For {loss.amount} the GPU is idle while ops run on the CPU, chiefly {', '.join(ops)}.",
            "Check their tf.device and dtype (log_device_placement=True shows it); many ops lack integer GPU kernels.",
            ops,
        )


@rule
def python_op(facts: Facts) -> Iterator[Diagnosis]:
    for loss in losses(facts, lambda step: step.python_work.duration_us, LEAST_SAVING_SHARE):
        ops = loss.step.python_work.ops
        if loss.is_worth_telling:
            yield loss.explained(
                "python_op",
                f"{loss.amount} is spent waiting for Python, called by {', '.join(ops)}.",
                "Write the function with TensorFlow ops. If it prepares input, move it into the dataset's map(), "
                "before prefetch(); if it only reports, as a metric does, run it less often.",
                ops,
            )


@rule
def dense_update(facts: Facts) -> Iterator[Diagnosis]:
    for loss in losses(facts, lambda step: step.dense_table.saving_us if step.dense_table else 0, LEAST_SAVING_SHARE):
        table = loss.step.dense_table
        if table and loss.is_worth_telling:
            others = f" (and {plural(table.others, 'other table')})" if table.others else ""
            reason, advice = _reason_and_advice(table)
            yield loss.explained(
                "dense_update",
                f"{loss.amount} goes to all {table.rows:,} rows of {table.name}{others}, "
                f"though the step looks up {table.rows_looked_up:,}: {reason}.",
                advice,
                table.ops,
            )


def _reason_and_advice(table: DenseTable) -> tuple[str, str]:
    if table.cause is Cause.GRADIENT:
        return (
            f"its gradient is made dense, because of {table.ops[0]}",
            "Regularise, scale or normalise the rows after the lookup, and clip the gradient with clip_by_norm, "
            "which keeps it sparse. The optimiser must also update only those rows, as Adagrad does and Adam does not.",
        )
    if table.cause is Cause.READ:
        return (
            f"{table.ops[0]} copies or transforms the table",
            "Call tf.gather on the variable itself, and transform the rows afterwards. Keras 3's Embedding reads "
            "the whole table; tf.gather(layer.embeddings.value, ids) does not.",
        )
    return (
        "the optimiser rewrites every row",
        "Give the table an optimiser that updates only the rows in the batch: in Keras 3, SGD without momentum; "
        "in Keras 2, optimizers.legacy.Adagrad or legacy.SGD. Or shrink the table."
        if table.is_in_function
        else "Give the table an optimiser that updates only the rows in the batch, such as AdagradOptimizer, "
        "MomentumOptimizer or a lazy Adam. Or shrink the table.",
    )


@rule
def many_tiny_ops(facts: Facts) -> Iterator[Diagnosis]:
    least_share = 0.5

    def tiny_ops_and_gaps_us(step: Symptoms) -> int:
        # Tracing slows tiny ops most, so they must also fill a step that is not traced.
        if step.tiny_runs < 500 or step.large_work_us > least_share * (step.untraced_step_us or step.wall_us):
            return 0
        return step.wall_us - step.large_work_us - step.pause_us

    for loss in losses(facts, tiny_ops_and_gaps_us, least_share):
        if not loss.is_most_of_loop:
            continue
        found = loss.explained(
            "many_tiny_ops",
            f"{loss.amount} goes to {loss.step.tiny_runs:,} op runs of under {TINY_OP_US} us "
            "and the gaps between them. Tracing makes this look worse than it is.",
            "Replace per-element ops and loops with batched ones, "
            + ("or raise the batch size." if loss.step.clusters else "raise the batch size, or turn on XLA."),
        )
        step_us = min(loss.step.wall_us - loss.step.pause_us, loss.step.untraced_step_us or loss.step.wall_us)
        share = min(found.finding.saving_share or 0, (1 - loss.step.large_work_us / step_us) * loss.share_of_loop)
        yield found._replace(finding=found.finding._replace(saving_share=share), may_be_the_work=True)


@rule
def dominant_op(facts: Facts) -> Iterator[Diagnosis]:
    def dominant_us(step: Symptoms) -> int:
        # A cluster is not an op that anyone can tune. The trace's warnings say how to see inside it.
        if not step.dominant_us or step.slowest[0][0] in step.clusters:
            return 0
        least_us = max(_LEAST_PRODUCT_US, _LEAST_PRODUCT_SHARE * step.op_time_us) if step.is_slowest_a_product else 0
        return step.dominant_us if step.dominant_us >= least_us else 0

    for loss in losses(facts, dominant_us, DOMINANT_SHARE):
        op, _ = loss.step.slowest[0]
        is_told_by_summary_bound = op in loss.step.summary_work.ops and any(
            part.activity == SUMMARY for part in (loss.job.log.parts if loss.job else ())
        )
        if not loss.is_most_of_loop or is_told_by_summary_bound:
            continue
        found = loss.explained(
            "dominant_op",
            f"One op, {op}, takes {loss.amount}.",
            "Tune that op first: smaller shapes, lower precision, or a cheaper way to the same result.",
            (op,),
        )
        yield found._replace(may_be_the_work=loss.step.is_slowest_a_product)
