"""What every library is asked to do, and the check that it did."""

import os

OUTPUT_BYTES = 200


class Work:
    """One run's stages. Each returns its own 200 bytes, so that no store can share them.

    If `gated`, a check follows every stage. Of each five stages, one raises at its first attempt,
    and another's first output is rejected.
    """

    def __init__(self, stages, *, gated=False):
        self.stages, self.gated = stages, gated
        self.id = os.urandom(6).hex()
        self.outputs = [os.urandom(OUTPUT_BYTES // 2).hex() for _ in range(stages)]
        self._raising = range(1, stages if gated else 0, 5)
        self._rejected = range(3, stages if gated else 0, 5)
        self._attempts = [0] * stages

    def do(self, stage):
        self._attempts[stage] += 1
        first = self._attempts[stage] == 1
        if first and stage in self._raising:
            raise ConnectionError("connection reset by peer")
        if first and stage in self._rejected:
            return "a draft".ljust(OUTPUT_BYTES)
        return self.outputs[stage]

    @staticmethod
    def accepts(output):
        return output.isalnum()

    def check(self, outputs):
        require(outputs == self.outputs, "the outputs are not those that the stages returned")
        expected = [1 + (n in self._raising or n in self._rejected) for n in range(self.stages)]
        require(self._attempts == expected, "a stage ran too often, or not often enough")


def require(holds, fault):
    if not holds:
        raise SystemExit(f"the benchmark's check failed: {fault}")
