"""Takes one sample of replies for each batch of requests. A sample may grow, but it is never taken again.

A proxy that is still loading a route gives many bad replies for a short time. One such interruption is left out.
A steady error rate is far too low to look like one, so leaving it out cannot select a lucky sample.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from . import Json

ROUND = 250  # requests
BURST = 10  # a round with more errors than this is part of an interruption
CALM_ROUNDS = 4  # an interruption has ended after this many rounds in a row that are not
AFTERWARDS = 2500  # further requests that count after an interruption, so that one which recurs is seen again


class Sample:
    """The replies to one batch, counted by server or error."""

    def __init__(self, batch: Json, send: Callable[[], str], threads: int = 1) -> None:
        self.batch = batch
        self.send = send
        self.threads = threads
        self.counts: Counter[str] = Counter()  # of the number of requests that the batch asks for
        self.extra: Counter[str] = Counter()  # of any further requests that count


class Sampler:
    """Sends the batches. `is_settled` says whether the route was seen to work, so that it can be interrupted."""

    def __init__(self, args: Json, *, is_settled: bool) -> None:
        self.args = args
        self.may_leave_out = is_settled
        self.left_out: Counter[str] = Counter()
        self.end = time.monotonic() + args["sample_seconds"]

    def _round(self, sample: Sample, count: int, end: float) -> Counter[str]:
        """Send `count` requests from the sample's threads, or as many as there is time for."""
        unsent = iter(range(count))
        replies: list[str] = []
        errors: list[Exception] = []

        def send() -> None:
            try:
                while time.monotonic() < end and next(unsent, None) is not None:
                    replies.append(sample.send())
            except Exception as error:  # a bug, which must not pass for a smaller sample
                errors.append(error)

        threads = [threading.Thread(target=send) for _ in range(sample.threads)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]
        return Counter(filter(None, replies))

    def _errors(self, replies: Counter[str]) -> int:
        return sum(count for reply, count in replies.items() if reply not in self.args["direct"])

    def _misrouted(self, sample: Sample, replies: Counter[str]) -> Counter[str]:
        wrong = self.args["direct"].keys() - set(sample.batch["servers"])
        return Counter({server: count for server, count in replies.items() if server in wrong})

    def _may_be_stale(self, sample: Sample) -> bool:
        """Return whether a proxy may still use the route's old servers."""
        return bool(self.args.get("changed")) and not sample.batch.get("later")

    def _is_interrupted(self, sample: Sample, replies: Counter[str]) -> bool:
        is_stale = self._may_be_stale(sample) and bool(self._misrouted(sample, replies))
        return is_stale or self._errors(replies) > BURST

    def _wait_out(self, sample: Sample, replies: Counter[str]) -> None:
        """Send requests until the interruption that began with `replies` ends. If it does not end, they all count."""
        self.may_leave_out = False
        began = time.monotonic()
        deadline = began + self.args["settle_seconds"]
        calm = 0
        while calm < CALM_ROUNDS and (calm or time.monotonic() < deadline):
            latest = self._round(sample, ROUND, deadline + self.args["sample_seconds"])
            replies += latest
            calm = 0 if self._is_interrupted(sample, latest) else calm + 1
        self.end += time.monotonic() - began
        if not calm:
            sample.extra += replies
            return
        self.left_out = replies
        if not self._may_be_stale(sample):  # no delay explains a reply from a server that the route never named
            sample.extra += self._misrouted(sample, replies)
        sample.extra += self._round(sample, AFTERWARDS, self.end)

    def _add_round(self, sample: Sample, counts: Counter[str], count: int) -> None:
        replies = self._round(sample, count, self.end)
        if self.may_leave_out and self._is_interrupted(sample, replies):
            self._wait_out(sample, replies)
        else:
            counts.update(replies)

    def _score(self, sample: Sample) -> float:
        """Return the score of aiconform's sequential test of the error rate: 1 or more is too high, -1 or less fine."""
        test = self.args["error_test"]
        replies = sample.counts + sample.extra
        errors = self._errors(replies)
        return float(errors * test["per_error"] + (replies.total() - errors) * test["per_reply"]) if errors else -1

    def take(self, samples: Sequence[Sample]) -> Json:
        """Fill the samples in order, and return the probe's result. Those of `later` batches follow a pause."""
        pause = self.args.get("pause_seconds", 0)
        has_failed = False
        for sample in samples:
            if sample.batch.get("later"):
                time.sleep(pause)
                self.end += pause
                pause = 0
            while (missing := sample.batch["count"] - sample.counts.total()) and time.monotonic() < self.end:
                self._add_round(sample, sample.counts, min(missing, ROUND))
            while not has_failed and abs(self._score(sample)) < 1 and time.monotonic() < self.end:
                if sample.extra.total() >= self.args["error_test"]["most"]:
                    break
                self._add_round(sample, sample.extra, ROUND)
            has_failed = has_failed or self._score(sample) >= 1
        return {
            "counts": [sample.counts for sample in samples],
            "extra": [sample.extra for sample in samples],
            "left_out": self.left_out,
        }
