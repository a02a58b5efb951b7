"""Read a topic's segments: partitions side by side, and each partition's segments in order."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future

from seg_assets.core.errors import LoadError, SegAssetsError
from seg_assets.lake.records import DataFile
from seg_assets.loaders.kafka.compacted import recover_segment
from seg_assets.loaders.kafka.job import TopicJob, Written
from seg_assets.loaders.kafka.plan import TopicPlan
from seg_assets.loaders.kafka.segments import TopicSegment
from seg_assets.pipeline.compare import DAMAGED
from seg_assets.pipeline.contracts import SegmentResult, TableContext
from seg_assets.runtime.pool import Pool

WORTH_PROCESSES = 200_000
"""Fewer messages than this are read in less time than a worker process takes to start."""

_Queue = deque[TopicSegment]
_Read = Future[Written]


def read_segments(
    plan: TopicPlan, segments: Sequence[TopicSegment], context: TableContext
) -> Generator[SegmentResult, None, None]:
    """Read the segments until one fails, since those after it could not be published anyway."""
    queues: dict[int, _Queue] = {}
    for segment in segments:
        data_file = recover_segment(plan.state, segment) if segment.reason == DAMAGED else None
        if data_file and plan.widen_for(data_file):
            yield SegmentResult(segment.key, plan.record(segment, data_file), was_read=True)
        else:
            queues.setdefault(segment.partition, deque()).append(segment)
    workers = plan.workers(segments)
    in_process = workers == 1 or sum(len(segment.read) for segment in segments) < WORTH_PROCESSES
    with Pool(workers, context.control, context.progress) as pool:
        # The longest goes first, so that it decides the type of a new column.
        ready = deque(sorted(queues.values(), key=lambda queue: -len(queue[0].read)))
        running: deque[tuple[_Queue, TopicJob, _Read]] = deque()
        while ready or running:
            while ready:
                queue = ready.popleft()
                job = _job(plan, queue[0])
                running.append((queue, job, pool.submit(job, here=in_process)))
            queue, job, future = running.popleft()
            segment = queue[0]
            try:
                data_file, stamp, headers = future.result()
                _check_nothing_lost(plan, segment, data_file)
            except SegAssetsError as error:
                yield SegmentResult(segment.key, error=str(error))
                raise
            # If another reader has typed a column otherwise meanwhile, it is read again.
            if plan.widen_for(data_file):
                plan.headers.setdefault(segment.key, set()).update(headers)
                record = plan.record(queue.popleft(), data_file, stamp)
                yield SegmentResult(segment.key, record, was_read=True)
            elif job.fields == plan.fields:
                raise LoadError(
                    f"the columns of segment {segment.key} get other types each time it is read. "
                    "Declare them in `types`."
                )
            if queue:
                ready.append(queue)


def _job(plan: TopicPlan, segment: TopicSegment) -> TopicJob:
    return TopicJob(
        plan.topic,
        plan.state.table.store,
        plan.fields,
        plan.rules,
        segment.partition,
        segment.read,
        segment.carry,
        segment.overlaps,
    )


def _check_nothing_lost(plan: TopicPlan, segment: TopicSegment, data_file: DataFile) -> None:
    if data_file.rows < segment.lost_rows and not plan.options.allow_shrink:
        raise LoadError(
            f"the file of segment {segment.key} is missing or damaged, and the topic has only "
            f"{data_file.rows:,} of its {segment.lost_rows:,} messages left. Restore the file or, "
            "to go on without the others, repeat with --allow-shrink."
        )
