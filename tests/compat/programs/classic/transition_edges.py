"""Graphs with holes, banned edges and mistakes."""

from autogen import GroupChat
from cast import meeting, parrot
from probe import attempt, note

a, b, c, outsider = map(parrot, ["a", "b", "c", "outsider"])


def edges(graph, kind="allowed"):
    return {"allowed_or_disallowed_speaker_transitions": graph, "speaker_transitions_type": kind}


def table(**settings):
    graph = GroupChat([a, b, c], messages=[], **settings).allowed_speaker_transitions_dict
    return {speaker.name: [after.name for after in following] for speaker, following in graph.items()}


turns = {"max_round": 6, "speaker_selection_method": "round_robin"}
meeting("no entry", [a, b, c], **turns, **edges({a: [b]}))
meeting("an empty entry", [a, b, c], **turns, **edges({a: [b], b: [], c: [b]}))
meeting("a branch back", [a, b, c], **turns, **edges({a: [b], b: [a, c], c: [a]}))
meeting("banned", [a, b, c], **turns, **edges({a: [b]}, "disallowed"))
note("tables", [table(), table(**edges({a: [b, a]}, "disallowed")), table(**edges({a: [c]}, "ALLOWED"))])
attempt("no type", lambda: table(allowed_or_disallowed_speaker_transitions={a: [b]}))
attempt("a bad type", lambda: table(**edges({a: [b]}, "maybe")))
attempt("a bad type alone", lambda: table(speaker_transitions_type="maybe"))
attempt("an outsider speaks", lambda: table(**edges({outsider: [b]})))
attempt("an outsider follows", lambda: table(**edges({a: [outsider]})))
attempt("not a list", lambda: table(**edges({a: b})))
attempt("not a dict", lambda: table(**edges([a, b])))
