"""Durable state: a checkpoint, which is ordinary saved state, and a journal of the steps since.

A step and the sources' places after it are saved in one record, so they can never disagree. A checkpoint is
written once the journal would outgrow it, so the cost of saving follows the new data.
"""

import os
import shutil
import time
from collections.abc import Callable
from typing import Any

import msgspec

from streamfit import storage
from streamfit.atomic import remove_drafts
from streamfit.errors import FileError, StateError
from streamfit.live import checkpoint
from streamfit.live.journal import Journal
from streamfit.live.saved import VERSIONS, records_since, replay
from streamfit.live.settings import MAY_CHANGE
from streamfit.live.step import Step
from streamfit.live.tracker import Tracker
from streamfit.locks import journal_of
from streamfit.sources.live.hub import Hub

SAVE_SECONDS = 0.4
SMALL = 1 << 16
"""A checkpoint of this size costs no more than a record, so it is kept current for `show` and `predict`."""
SHORTEST_JOURNAL = 1 << 20


class Store:
    def __init__(self, path: str, tracker: Tracker, hub: Hub, warn: Callable[[str], None]) -> None:
        self._path, self._tracker, self._hub, self._warn = path, tracker, hub, warn
        self._steps: list[msgspec.Raw] | None = []
        """Those not yet saved; None once only a checkpoint will do."""
        self._unsaved_bytes = self._checkpoint_bytes = 0
        self._generation = ""
        self._saved_at = self._checkpoint_at = 0.0
        self._marks: dict[str, Any] = {}
        self._has_alert = self.is_failing = False
        if os.path.exists(path) and not os.path.isfile(path):
            raise FileError(f"cannot keep state in {path}: it is not a file")
        self._journal = Journal(journal_of(path), path)
        try:
            if os.path.exists(path):
                with storage.trusting(path):
                    self._resume()
            else:
                self._refuse_foreign_journal()
            self._checkpoint()
            self._saved_at = time.monotonic() if tracker.settings.save_every else 0.0
            remove_drafts(path)
        except BaseException:
            self._journal.close()
            raise
        tracker.on_commit = self.record

    def record(self, step: Step) -> None:
        self._has_alert |= any(alert > 1 for _, alert in step.announced)
        if self._steps is not None:
            self._steps.append(msgspec.Raw(msgspec.msgpack.encode(step.packed())))
            self._unsaved_bytes += len(self._steps[-1])
            if self._journal.size + self._unsaved_bytes > max(self._checkpoint_bytes, SHORTEST_JOURNAL):
                self._steps = None

    def save(self, is_urgent: bool) -> bool:
        """Saves if it is time to. True if nothing is left unsaved."""
        now, interval = time.monotonic(), self._tracker.settings.save_every
        self._marks.update(self._hub.new_marks)
        if interval and now - self._saved_at < interval and not (self._has_alert or self.is_failing):
            return True  # the user has taken that risk, so nobody is kept waiting
        is_behind = self._journal.size and self._checkpoint_bytes < SMALL and now - self._checkpoint_at > 0.8
        if self._steps == [] and not self._marks and not is_behind:
            return True
        if now - self._saved_at < SAVE_SECONDS and (self.is_failing or not is_urgent):
            return False
        self._saved_at = now
        try:
            if self._steps is None or is_behind or (self._checkpoint_bytes < SMALL and not is_urgent):
                self._checkpoint()
            else:
                self._journal.append(msgspec.msgpack.encode([self._generation, self._marks, self._steps]))
                self._forget_unsaved()
        except OSError as error:
            if not self.is_failing:
                reason = (
                    error if isinstance(error, FileError) else f"cannot write {self._path}: {error.strerror}"
                )
                self._warn(f"{reason}. The previous checkpoint is kept; trying again")
            self._steps, self.is_failing = None, True
            return False
        if self.is_failing:
            self._warn(f"{self._path} is being saved again, and nothing was lost")
        self.is_failing = False
        return True

    def finish(self) -> None:
        self._checkpoint()

    def close(self) -> None:
        self._journal.close()

    def _forget_unsaved(self) -> None:
        self._steps, self._unsaved_bytes, self._marks, self._has_alert = [], 0, {}, False
        self._hub.new_marks.clear()

    def _checkpoint(self) -> None:
        generation = os.urandom(8).hex()
        model = checkpoint.to_model(
            self._tracker,
            version=VERSIONS[-1],
            generation=generation,
            identity=self._hub.identity,
            marks=self._hub.marks,
            options=self._tracker.settings.fingerprint(),
        )
        storage.write(model, self._path)
        self._generation, self._checkpoint_at = generation, time.monotonic()
        self._checkpoint_bytes = os.path.getsize(self._path)
        self._journal.clear()
        self._forget_unsaved()

    def _refuse_foreign_journal(self) -> None:
        try:
            is_ours = not self._journal.size or next(self._journal.records(), None) is not None
        except StateError:
            is_ours = False
        if not is_ours:
            raise StateError(f"{self._path}.journal is in the way: it is no journal of a watch")

    def _resume(self) -> None:
        model = storage.read(self._path)
        saved: dict[str, Any] | None = model.provenance.other.get("watch")
        if saved is None:
            raise StateError(
                f"{self._path} was not made by `streamfit watch`; give --state a file of its own"
            )
        records = records_since(saved, self._journal.records(), self._path)
        old, new = saved["options"], self._tracker.settings.fingerprint()
        changes = [
            f"{option} was {old.get(option, 'not given')} and is now {new.get(option, 'not given')}"
            for option in sorted({*old, *new})
            if old.get(option) != new.get(option) and option not in MAY_CHANGE
        ]
        if changes and (saved["rows"] or records):
            raise StateError(f"{self._path} was made with other options: {'; '.join(changes)}")
        if changes:  # a first try that read nothing
            return
        if lost := checkpoint.restore(self._tracker, model):
            shutil.copyfile(self._path, copy := f"{self._path}.before")
            self._warn(
                f"{lost:,} series start afresh, since their sums do not suit the new options; see {copy}"
            )
        self._hub.identity, self._hub.marks = str(saved["identity"]), dict(saved["marks"])
        for _, marks, _ in records:
            self._hub.marks.update(marks)
        replay(self._tracker, records)
        rows = int(self._tracker.entries["rows"].sum())
        self._warn(f"resumed from {self._path}, with {rows:,} rows so far")
