"""A bound on the work that one message can cause.

Every operation that is slow, or that visits a byte more than once, is charged to a budget. Work is counted,
not timed, so that the result is the same on any machine. A step is about a microsecond.
"""

STEPS_PER_MEGABYTE = 400_000
MAX_BUDGET_MEGABYTES = 4  # the rest of a larger message is attachments, which cost no steps


class BudgetExceededError(Exception):
    """A signal to parse the remaining input with a cheaper fallback."""


class WorkBudget:
    def __init__(self, message_bytes: int = 0) -> None:
        megabytes = min(max(message_bytes / 2**20, 1), MAX_BUDGET_MEGABYTES)
        self.remaining_steps = int(STEPS_PER_MEGABYTE * megabytes)
        self.is_exceeded = False

    def spend(self, step_count: int) -> None:
        """Deduct `step_count` before the work. A failed call deducts nothing, so cheaper work can follow."""
        if step_count > self.remaining_steps:
            self.is_exceeded = True
            raise BudgetExceededError
        self.remaining_steps -= step_count
