"""Gets a user's names into a story: a writer works with stand-ins, and the names are put back into its drafts."""

import dataclasses
from collections.abc import Callable, Sequence

from vst_jax.text import names, prose
from vst_jax.types.drafts import Draft, Request


class Naming:
    """The names of one request, which are those in its note and any included phrase that the writer cannot spell."""

    def __init__(self, request: Request, can_spell: Callable[[str], bool]) -> None:
        options = request.options
        self._in_note = names.names_in(options.about, can_spell)
        included = (phrase for phrases in options.included for phrase in phrases)
        unusual = [phrase for phrase in included if not can_spell(phrase) or prose.mentions(phrase, names.STAND_INS)]
        self._aliases = names.Aliases.of([*self._in_note, *unusual])
        self._request = request

    def request(self) -> Request:
        """Returns the request as the writer is to read it. It excludes the spare stand-ins, so no name is invented."""
        hide = self._aliases.hide
        options = self._request.options
        in_use = self._aliases.stand_ins.values()
        hidden_options = dataclasses.replace(
            options,
            about=hide(options.about),
            included=[[hide(phrase) for phrase in phrases] for phrases in options.included],
            excluded=[phrase for phrase in (*options.excluded, *names.STAND_INS) if phrase.title() not in in_use],
        )
        concepts = [[hide(word) for word in words] for words in self._request.concepts]
        return Request(self._request.window, concepts, hidden_options)

    def finish(self, drafts: Sequence[Draft]) -> list[Draft]:
        """Returns the drafts that have the most of the note's names, with the names in place of their stand-ins."""
        stand_ins = [self._aliases.stand_ins[name] for name in self._in_note]
        counts = [sum(prose.mentions(" ".join(draft.passages), [word]) for word in stand_ins) for draft in drafts]
        restore = self._aliases.restore
        return [
            Draft([restore(passage) for passage in draft.passages], restore(draft.title))
            for draft, count in zip(drafts, counts, strict=True)
            if count == max(counts)
        ]
