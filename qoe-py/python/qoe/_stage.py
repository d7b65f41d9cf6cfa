"""One loop with the states that were resumed for it, which one saver saves: `Stage`.

A resumed program starts from its top. A loop that had finished gets its last state and has no
turns, so the code between the loops sees what it saw in the first run.
"""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from qoe import _generators, _grafting, _kept, _native, _pickling, _saved, _variables
from qoe._errors import StateError
from qoe._fixtures import Fixtures, is_handle
from qoe._graph import Graph, is_atom
from qoe._loop import Loop
from qoe._reach import own_name

if TYPE_CHECKING:
    from qoe._course import Course

# A state up to this size is unpickled on trial, at its first safe point.
_TRIED = 16 << 20


def path_of(name: str) -> str:
    """What messages and anchors call a state."""
    return f"rt.resume({name!r})"


def _root(path: str) -> str:
    return path.partition("[")[0].partition(".")[0]


def _if_harmless(name: str) -> str:
    return f"If it does not bear on the results, say `qoe.run(ignore_names=[{own_name(name)!r}])`"


def _loss(name: str, failure: str) -> str:
    return (
        f"the loop changes the variable {own_name(name)!r}, which cannot be pickled ({failure}); "
        f"keep in it only what can. {_if_harmless(name)}"
    )


class Stage:
    """It opens at the first `resume`, `keep`, `steps` or `safepoint` after the last one's loop."""

    def __init__(self, course: "Course", name: str) -> None:
        self._course, self._context = course, course.context
        self.name = name
        self.native, self._saved = self._context.open_stage(name)
        self.was_saved = self._saved is not None
        self._restored_record: _saved.LoopRecord | None = None
        self.entries: dict[str, _saved.Entry] = {}
        self.loop: Loop | None = None
        # Whether it has a loop of the program's own, with calls of `safepoint`.
        self.has_safepoints = False
        self.began = time.monotonic()
        # For each new state: its digest, and where the program was when it got it.
        self._origins: dict[str, tuple[int, dict[int, int]]] = {}
        self._anchors = _grafting.Anchors({})
        self._is_new = True
        self._lost: dict[str, str] = {}

    @property
    def _fixtures(self) -> Fixtures:
        return self.loop.variables.reach.fixtures if self.loop else Fixtures()

    def resume(self, name: str, init: Callable[[], Any]) -> Any:
        """Adds a state."""
        saved = self._saved.header["entries"].get(name) if self._saved else None
        states = self._course.states
        if self._saved and saved and saved["kind"] == "direct":
            states[name] = self._saved.entry(name)
            if saved["generators"]:
                _generators.restore(saved["generators"])
            self._add(name, "direct")
            return states[name]
        generators = _variables.digest_of_generators()
        made = {path_of(name): self._course.initialise(init)}
        if is_atom(made[path_of(name)]):
            raise StateError(
                f"the state {name!r} is a {type(made[path_of(name)]).__name__}, which cannot be "
                "changed in place; put it into a dict, or into an object of your own"
            )
        has_drawn = _variables.digest_of_generators() != generators
        is_attached = saved is not None or has_drawn or Graph(made).has_aliases()
        states[name] = made.popitem()[1]
        if not is_attached:
            digest = _pickling.digest(path_of(name), states[name])
            self._origins[name] = (digest, _variables.places_of_callers())
        self._add(name, "attached" if is_attached else "direct")
        return states[name]

    def keep(self, name: str, kept: _kept.Stateful) -> None:
        """Adds an object that gives its own state."""
        self._course.kept[name] = kept
        if self._saved and name in self._saved.header["entries"]:
            _kept.restore(name, kept, self._saved.entry(name))
        self._add(name, "kept")

    def _add(self, name: str, kind: _saved.Kind) -> None:
        self.entries[name] = _saved.Entry(kind=kind, generators=self._course.generators())
        if self._saved is None:
            self._take_anchors()
            self._begin()
        elif (
            not self._saved.header["loop"]
            and self._saved.header["entries"].keys() <= self.entries.keys()
        ):
            # Nothing tells when a loop of the program's own begins, so this is the last chance.
            self._restore()
            self._begin()
            self.has_safepoints = True

    def enter(self, loop: Loop) -> Iterator[Any]:
        """Begins the stage's loop, and gives the items that are left."""
        self.loop = loop
        record = self._saved.header["loop"] if self._saved else None
        if self._saved is None or record is None:
            self._attach_what_the_program_has_used(loop)
            self._suspect_the_rest(loop)
            if self._saved:
                self._restore()
            self._take_anchors()
            self._begin()
            return loop.start(self._course.generators())
        is_same_code = self._saved.header["modules"] == self._context.modules
        for name, failure in self._saved.header.get("lost", {}).items():
            if own_name(name) not in self._context.ignored_names:
                raise StateError(
                    f"the checkpoint is not whole, because {_loss(name, failure)}, or else start "
                    "afresh with QOE_RESUME=never"
                )
        self._suspect_the_rest(loop)
        # Items that are made as they are taken come from the states as they were before the loop.
        items = None if loop.is_indexed else loop.go_on(record)
        self._restore()
        if difference := loop.difference(record, is_same_code) or loop.restore_feeders(
            record, is_same_code
        ):
            self._context.judge(difference)
        self.native.turns, self._restored_record = record["turns"], record
        self._begin()
        return loop.go_on(record) if items is None else items

    def begin_safepoints(self) -> None:
        """The program has come to the first `safepoint` of a loop of its own."""
        if self._saved:
            self._restore()
        elif not self.entries:
            self._take_anchors()
        self._begin()
        self.has_safepoints = True

    def _begin(self) -> None:
        self._context.flush_files()
        self.native.begin()
        self._context.runtime.sample_memory()

    def _attach_what_the_program_has_used(self, loop: Loop) -> None:
        """Code before the loop must see such a state as it was then, and not as it was saved."""
        for name, (digest, places) in self._origins.items():
            state = self._course.states[name]
            objects = Graph({name: state}).nodes
            if (
                loop.may_draw
                or loop.heading & objects.keys()
                or _variables.have_computed_with(objects, loop.frame, places)
                or _pickling.digest(path_of(name), state) != digest
            ):
                self.entries[name]["kind"] = "attached"
            else:
                loop.variables.add_aliases(objects)

    def _suspect_the_rest(self, loop: Loop) -> None:
        known = self._course.states | self._course.kept
        saved, sources = map(id, known.values()), self._course.sources()
        for doubt in loop.variables.suspect_the_rest(saved, sources):
            # A program that has states has most likely put into them what matters.
            if not (doubt.is_opaque and known):
                raise StateError(f"{doubt.message}. {_if_harmless(doubt.name)}")

    def _direct(self) -> Graph:
        names = [name for name, entry in self.entries.items() if entry["kind"] == "direct"]
        return Graph({name: self._course.states[name] for name in names})

    def _others(self) -> dict[str, Any]:
        """The states that are restored in place."""
        direct = {name for name, entry in self.entries.items() if entry["kind"] == "direct"}
        return {name: state for name, state in self._course.states.items() if name not in direct}

    def _graphs(self) -> list[Graph]:
        """What is restored in place: first what is surely saved, and then the suspects."""
        roots = {path_of(name): state for name, state in self._others().items()}
        roots |= self.loop.variables.values() if self.loop else {}
        suspects = self.loop.variables.suspects.values if self.loop else {}
        if all(map(is_atom, roots.values())) and not suspects:
            return []
        skipped = self._direct().nodes.keys() | self._fixtures.names.keys()
        graphs = [Graph(roots, skipped)]
        # One may be saved without another, so what they share must count as having an alias.
        for name, suspect in suspects.items():
            skipped.update(graphs[-1].nodes)
            graphs.append(Graph({name: suspect}, skipped))
        return graphs

    def _take_anchors(self) -> None:
        self._anchors = _grafting.Anchors({})
        self._course.forget_abandoned()
        self._anchors = _grafting.Anchors(_grafting.find_anchors(self._graphs()))
        self._context.claim_objects(self, self._anchors.alive())

    def _anchors_to_save(self) -> dict[str, Any]:
        suspects = self.loop.variables.suspects.values if self.loop else {}
        alive = self._anchors.alive()
        if self.loop is None or not any(_root(path) in suspects for path in alive):
            return alive
        # What is saved may share a part with a suspect that has not changed.
        saved = Graph(self.loop.variables.values(), self._fixtures.names).nodes
        return {
            path: it for path, it in alive.items() if _root(path) not in suspects or id(it) in saved
        }

    def _restore(self) -> None:
        """Puts all that is not a direct state back as it was saved."""
        assert self._saved
        saved, self._saved, course = self._saved, None, self._course
        course.forget_abandoned()
        rest, entries = saved.rest(self._fixtures.objects), saved.header["entries"]
        states = rest["states"] | {
            it: saved.entry(it) for it in entries if entries[it]["kind"] == "attached"
        }
        states = {name: states[name] for name in self._others() if name in states}
        direct = self._direct().nodes if rest["anchors"] else {}
        graphs = self._graphs()
        live = {node.path: node.value for graph in graphs for node in graph.nodes.values()}
        anchors = {path: live[path] for path in rest["anchors"] if path in live}
        # A suspect that had not changed yet may still do so.
        later = _grafting.find_anchors(graphs[1:])
        self._context.claim_objects(self, anchors)
        pairs = [(old, rest["anchors"][path]) for path, old in anchors.items()]
        untouched = saved.arrays() + [node.value for node in direct.values()]
        untouched += self._fixtures.objects.values()
        states, variables = _grafting.graft(pairs, (states, rest["variables"]), untouched)
        self._anchors = _grafting.Anchors(later | anchors)
        for name, state in states.items():
            if state is not course.states[name] and not isinstance(state, tuple):
                raise StateError(
                    f"the state {name!r} cannot be restored in place, as the program has used it "
                    "before this loop; put it into a dict, or into an object of your own"
                )
        kept = rest["kept"] | {
            it: saved.entry(it) for it in entries if entries[it]["kind"] == "kept"
        }
        for name in kept.keys() & course.kept.keys():
            _kept.restore(name, course.kept[name], kept[name])
        if self.loop:
            is_same_code = saved.header["modules"] == self._context.modules
            for name in variables:
                if is_same_code and not self.loop.variables.reach.can_write(name):
                    self._context.judge(f"the loop had changed {name}, and no longer leads to it")
            self.loop.variables.restore(variables)
            for name, value in self.loop.variables.kept().items():
                if name in rest["kept_variables"]:
                    _kept.restore(name, value, rest["kept_variables"][name])
        if rest["generators"]:
            _generators.restore(rest["generators"])

    def dump(self) -> _pickling.Dump:
        """Runs at a safe point, when the state is needed."""
        is_new, self._is_new = self._is_new, False
        self._context.prepare_to_save(is_first=is_new)
        dump = self._pickle()
        if is_new and self._context.is_untried(self.name):
            for name, failure in self._lost.items():
                raise StateError(_loss(name, failure))
            self._try(dump, self._fixtures)
        for name, failure in self._lost.items():
            self._context.warn_once(f"a resume will be refused, because {_loss(name, failure)}")
        return dump

    def finish(self) -> None:
        """Keeps its last state, so that a resumed run does not do it again."""
        record = self.loop.record(self.native.turns) if self.loop else None
        self._context.flush_files()
        self.native.finish(self._last_dump, record is None or record != self._restored_record)

    def _last_dump(self) -> _pickling.Dump:
        self._context.flush()
        return self._pickle()

    def _pickle(self) -> _pickling.Dump:
        course, loop = self._course, self.loop
        if loop:
            loop.variables.add_changed_suspects()
        kept = {name: _kept.capture(it) for name, it in course.kept.items()}
        values = course.states | kept
        header = _saved.Header(
            format=_saved.FORMAT,
            time=time.time_ns(),
            modules=self._context.modules,
            entries=self.entries,
            loop=loop.record(self.native.turns) if loop else None,
            lost=self._lost,
        )
        known = {id(it) for it in course.kept.values()}
        unkept = loop.variables.kept() if loop else {}
        rest = _saved.Rest(
            states={name: it for name, it in course.states.items() if name not in self.entries},
            kept={name: it for name, it in kept.items() if name not in self.entries},
            variables=loop.variables.values() if loop else {},
            kept_variables={
                name: _kept.capture(it) for name, it in unkept.items() if id(it) not in known
            },
            anchors=self._anchors_to_save(),
            generators=course.generators(),
        )
        try:
            return _saved.dump(
                header, [values[name] for name in self.entries], rest, self._fixtures.names
            )
        except Exception as error:
            named = {path_of(name): it for name, it in course.states.items()}
            named |= {f"rt.keep({name!r})": it["state"] for name, it in kept.items()}
            own = {name: values[name] for name in self.entries}
            if (
                _pickling.failure_of(own)
                or _pickling.failure_of(named, self._fixtures.names)
                or not self._leave_out_variables(rest)
            ):
                raise _pickling.explain(named, error) from None
        return self._pickle()

    def _leave_out_variables(self, rest: _saved.Rest) -> bool:
        """Says whether there were any that cannot be pickled. A resumed run opens a handle anew."""
        variables = rest["variables"] | rest["kept_variables"]
        fixtures = self._fixtures.names
        failures = {
            name: failure
            for name, it in variables.items()
            if (failure := _pickling.failure_of(it, fixtures))
        }
        self._lost |= {
            name: str(failure)
            for name, failure in failures.items()
            if not is_handle(variables[name])
        }
        if self.loop:
            self.loop.variables.leave_out(failures)
        alive = self._anchors.alive()
        fit = {path: it for path, it in alive.items() if not _pickling.failure_of(it, fixtures)}
        self._anchors = _grafting.Anchors(fit)
        return bool(failures) or len(fit) < len(alive)

    @staticmethod
    def _try(dump: _pickling.Dump, fixtures: Fixtures) -> None:
        """Pickle can write what it cannot read, such as an exception with arguments of its own."""
        if copy := _native.Saved.copy_of(dump.pickles, dump.arrays, _TRIED):
            _saved.SavedStage(copy).rest(fixtures.objects)
