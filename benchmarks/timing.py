"""Interleaved rounds: pytest-benchmark times batchphys, and its rivals run between its rounds.

Drift in the machine's speed then hits every contestant alike, so ratios are steadier than times.
"""

import statistics
import timeit

ROUNDS = 15


def interleaved_medians(*runs, reset=lambda: None, calls=20):
    """Median seconds per call of each, for a process that pytest-benchmark is not in."""
    samples = []
    for _ in range(ROUNDS):
        reset()
        samples.append([sum(timeit.repeat(run, number=1, repeat=calls + 1)[1:]) / calls for run in runs])
    return [statistics.median(seconds) for seconds in zip(*samples, strict=True)]


class Race:
    def __init__(self, benchmark, quick):
        self._benchmark = benchmark
        self._rounds, self._burst_seconds = (2, 0.001) if quick else (ROUNDS, 0.02)

    def medians(self, ours, *rivals, reset=None, rounds=None, most_calls=10_000):
        """Median seconds per call of `ours` and of each rival. `reset` runs, untimed, after each round."""
        calls = {run: min(self._calls_per_burst(run), most_calls) for run in (ours, *rivals)}

        def time_rival(run):
            if calls[run] > 1:
                run()  # refill the cache and wake the threads
            return timeit.timeit(run, number=calls[run]) / calls[run]

        def prepare():
            if reset:
                reset()
            if calls[ours] > 1:
                ours()

        rounds = min(rounds or self._rounds, self._rounds)
        prepare()
        samples = self._interleave(ours, rivals, time_rival, prepare, rounds, calls[ours])
        return [statistics.median(seconds) for seconds in samples]

    def totals(self, ours, *rivals, rounds):
        """Total seconds of exactly `rounds` calls of each, for runs whose cost changes as they go."""
        samples = self._interleave(
            ours, rivals, lambda run: timeit.timeit(run, number=1), lambda: None, rounds
        )
        return [sum(seconds) for seconds in samples]

    def _calls_per_burst(self, run):
        run()  # compiles
        return max(1, round(self._burst_seconds / min(timeit.repeat(run, number=1, repeat=2))))

    def _interleave(self, ours, rivals, time_rival, prepare, rounds, calls=1):
        samples = [[] for _ in rivals]

        def between_rounds():
            for run, seconds in zip(rivals, samples, strict=True):
                seconds.append(time_rival(run))
            prepare()

        self._benchmark.pedantic(ours, teardown=between_rounds, rounds=rounds, iterations=calls)
        # pytest-benchmark may make one more, untimed, call at the end.
        return [self._benchmark.stats.stats.data, *(seconds[:rounds] for seconds in samples)]
