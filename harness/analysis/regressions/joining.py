"""Joins two histories of one suite, such as the output folder's and a baseline's, so that each run counts once."""

from collections.abc import Container, Mapping

from harness.analysis.regressions.assessment import StandingFalls
from harness.analysis.regressions.history import History, bounded, of_kept_runs
from harness.analysis.regressions.pairs import REGRESSED, Pair, diagnose, folded, past_of
from harness.contract.review import HistoryEntry, PooledFall, Track


def join(ours: History, theirs: History, last: str | None = None) -> History:
    """Return all that either knows. `last` is a run of `theirs` that has just ended, whatever its id says."""
    if not ours.tracks or not theirs.tracks:
        return ours if ours.tracks else theirs
    falls = _join_falls(ours, theirs, last)
    standing = StandingFalls([fall for fall in falls if not fall.ended], controls=())
    tracks = {folded(pair): track for pair, track in ours.tracks.items()}
    for pair, track in theirs.tracks.items():
        other = tracks.get(folded(pair))
        tracks[folded(pair)] = _join_tracks(other, track, last, standing.levels(pair)) if other else track
    joined = {(track.model, track.task): track for track in tracks.values()}
    changes = {(change.run, change.model, change.task, change.text): change for change in ours.changes + theirs.changes}
    accepted_since = dict(ours.accepted_since)
    for entry, run in theirs.accepted_since.items():
        accepted_since[entry] = min(run, accepted_since.get(entry, run))
    return History(joined, falls, of_kept_runs(list(changes.values()), joined), accepted_since)


def with_standing_regressions(baseline: History, folder: History) -> History:
    """Return a named baseline's history, but with the latest news of each regression that stands in either."""
    joined = join(folder, baseline)
    pooled = StandingFalls([fall for fall in baseline.falls + joined.falls if not fall.ended], controls=())
    tracks = {folded(pair): track for pair, track in baseline.tracks.items()}
    for pair, track in joined.tracks.items():
        own = tracks.get(folded(pair))
        if track.since or (own and own.since) or pooled.places_over(pair):
            tracks[folded(pair)] = track
    by_pair = {(track.model, track.task): track for track in tracks.values()}
    return joined._replace(tracks=by_pair, changes=baseline.changes)


def renamed(history: History, names: Mapping[Pair, tuple[str, str]]) -> History:
    """Give one run of each pair another id. `names` has the old id and the new, by the pair in lower case."""
    pooled = {fall.confirmed for fall in history.falls}
    tracks = dict(history.tracks)
    for pair, track in history.tracks.items():
        if folded(pair) not in names:
            continue
        (old, new), entries = names[folded(pair)], []
        for entry in track.history:
            if entry.run == old:
                entry = entry.model_copy(update={"run": new})
            if entry.fall == old and old not in pooled:
                entry = entry.model_copy(update={"fall": new})
            entries.append(entry)
        since = new if track.since == old and old not in pooled else track.since
        tracks[pair] = track.model_copy(update={"history": entries, "since": since})
    return history._replace(tracks=tracks)


def recalled(history: History, run_id: str, as_stored: History) -> History:
    """Move a run's results back from `older`, which names no runs, so that resuming the run replaces them.

    `as_stored` is the history that the run handed on. Equal marks are interchangeable, since `older` is only counted.
    """
    entries = {}
    for pair, track in as_stored.tracks.items():
        for entry in track.history:
            if entry.run == run_id and entry.verdict not in REGRESSED and not entry.fall:
                entries[folded(pair)] = entry
    tracks = dict(history.tracks)
    for pair, track in history.tracks.items():
        own, older = entries.get(folded(pair)), track.older.split()
        if own and own.marks in older and all(entry.run != run_id for entry in track.history):
            older.remove(own.marks)
            tracks[pair] = track.model_copy(update={"history": [own, *track.history], "older": " ".join(older)})
    return history._replace(tracks=tracks)


def _join_tracks(ours: Track, theirs: Track, last: str | None, levels: Container[str]) -> Track:
    if ours.history == theirs.history:
        return theirs
    # `older` names no runs, so it comes whole from the track that has moved on further.
    base, other = (theirs, ours) if _reach(theirs) > _reach(ours) else (ours, theirs)
    entries = _interleaved(base.history, _not_in_older(other.history, base))
    if theirs.history[-1].run == last:
        entries.sort(key=lambda entry: entry.run == last)
    confirmed = next((track for track in (theirs, ours) if track.since), theirs)
    for place, entry in enumerate(entries[1:], 1):
        previous = entries[place - 1]
        if previous.verdict in REGRESSED and entry.verdict not in REGRESSED:
            side = ours if entry in ours.history else theirs
            if not any(known.run == previous.run and known.verdict in REGRESSED for known in side.history):
                # That run was diagnosed with no word of the regression, so it may not have ended it.
                so_far = confirmed.model_copy(update={"history": entries[:place], "older": base.older})
                if entry.run < previous.run or diagnose(past_of(so_far), entry.marks).health != "fixed":
                    entries[place] = entry.model_copy(update={"verdict": previous.verdict})
    newest = theirs if theirs.history[-1].run == entries[-1].run else ours
    history, older = bounded(entries, base.older, levels)
    update: dict[str, object] = {"history": history, "older": older, "since": None, "confirmed_at": None}
    if entries[-1].verdict in REGRESSED:
        confirmed = newest if newest.since else confirmed
        update |= {"since": confirmed.since or entries[-1].run, "confirmed_at": confirmed.confirmed_at}
    return newest.model_copy(update=update)


def _reach(track: Track) -> tuple[str, int]:
    """Return the first healthy run that a track still names, if it has moved earlier ones to `older`."""
    healthy = (entry.run for entry in track.history if entry.verdict not in REGRESSED and not entry.fall)
    return next(healthy, "") if track.older else "", len(track.older)


def _not_in_older(entries: list[HistoryEntry], base: Track) -> list[HistoryEntry]:
    first, _ = _reach(base)
    runs = [entry.run for entry in entries]
    return entries[runs.index(first) :] if first in runs else [entry for entry in entries if entry.run > first]


def _interleaved(base: list[HistoryEntry], other: list[HistoryEntry]) -> list[HistoryEntry]:
    """Keep the order in which each list has its runs, which is that of their ends. Between the lists, ids decide."""
    entries, place = list(base), 0
    of_other = {entry.run for entry in other}
    for entry in other:
        runs = [known.run for known in entries]
        if entry.run in runs:
            found = runs.index(entry.run)
            # A run gains marks when it is resumed, and a fall when a later run confirms one.
            entries[found] = max(entries[found], entry, key=lambda one: (len(one.marks), bool(one.fall)))
            place = max(place, found + 1)
            continue
        while place < len(runs) and runs[place] < entry.run and runs[place] not in of_other:
            place += 1
        entries.insert(place, entry)
        place += 1
    return entries


def _join_falls(ours: History, theirs: History, last: str | None) -> list[PooledFall]:
    falls: dict[tuple[str, str, str], PooledFall] = {}
    for side, other in ((ours, theirs), (theirs, ours)):
        in_both = set(map(_name, other.falls))
        for fall in side.falls:
            if _name(fall) in in_both or fall.confirmed == last or not _has_outlived(other, fall):
                known = falls.get(_name(fall))
                falls[_name(fall)] = known if known and known.ended else fall
    return [falls[name] for name in sorted(falls)]


def _name(fall: PooledFall) -> tuple[str, str, str]:
    return fall.confirmed, fall.model.lower(), fall.task.lower()


def _has_outlived(history: History, fall: PooledFall) -> bool:
    """Say whether a history that lacks a fall once had it, and dropped it when it ended."""
    for track in history.tracks.values():
        if _reach(track)[0] > fall.confirmed or any(entry.fall == fall.confirmed for entry in track.history):
            return True
    return False
