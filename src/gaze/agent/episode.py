"""This module holds every transition of an episode, and has no I/O, clock or randomness.

Each reply is one of four moves, and uses one turn. What follows it:

    move       with turns left                                  on the last turn
    CALLS      RUN_TOOLS                                        (tools are withheld)
    CONTINUE   PROCEED, or WRAP_UP after too many idle turns    (it counts as an answer)
    INVALID    NUDGE, or INSIST after too many in a row         FAIL
    ANSWER     ACCEPT, or LOOK_FIRST if tool calls are owed     ACCEPT

After WRAP_UP and INSIST the next turn is a closing one. Like the last turn it has no tools and no
`continue`, but a bad reply to it can still be nudged.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum, auto

from gaze.agent.task import Rules
from gaze.models.messages import ToolChoice


class Move(StrEnum):
    CALLS = auto()
    CONTINUE = auto()
    INVALID = auto()
    ANSWER = auto()


class Step(StrEnum):
    RUN_TOOLS = auto()
    PROCEED = auto()
    WRAP_UP = auto()
    NUDGE = auto()
    INSIST = auto()
    LOOK_FIRST = auto()
    ACCEPT = auto()
    FAIL = auto()


@dataclass(frozen=True)
class Episode:
    rules: Rules
    has_tools: bool
    turn: int = 1
    """This is the turn that the next reply will use, counted from 1."""
    looks: int = 0
    """This counts the tool calls that have succeeded."""
    nudges: int = 0
    idle: int = 0
    told_to_close: bool = False

    @property
    def last_turn(self) -> bool:
        return self.turn >= self.rules.max_turns

    @property
    def closing(self) -> bool:
        return self.last_turn or self.told_to_close

    @property
    def looks_owed(self) -> int:
        return max(0, self.rules.min_tool_calls - self.looks) if self.has_tools else 0

    @property
    def tool_choice(self) -> ToolChoice:
        if self.closing or not self.has_tools:
            return "none"
        return "required" if self.looks_owed else "auto"

    def after(self, move: Move, looks: int = 0) -> tuple[Step, Episode]:
        """Return the step that follows a move, and the episode as it then stands."""
        moved = replace(self, turn=self.turn + 1, nudges=0, told_to_close=False)
        if move is Move.CALLS:
            return Step.RUN_TOOLS, replace(moved, looks=self.looks + looks, idle=0)
        if self.last_turn:
            return (Step.ACCEPT if move is Move.ANSWER else Step.FAIL), self
        if move is Move.INVALID:
            moved = replace(moved, nudges=self.nudges + 1)
            if moved.nudges <= self.rules.max_nudges:
                return Step.NUDGE, replace(moved, told_to_close=self.told_to_close)
            return Step.INSIST, replace(moved, told_to_close=not self.looks_owed)
        if self.looks_owed:
            return Step.LOOK_FIRST, moved
        if move is Move.ANSWER:
            return Step.ACCEPT, self
        if self.has_tools and self.idle + 1 >= self.rules.max_idle_turns:
            return Step.WRAP_UP, replace(moved, told_to_close=True)
        return Step.PROCEED, replace(moved, idle=self.idle + 1)
