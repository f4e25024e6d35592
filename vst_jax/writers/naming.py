"""Gets a user's names into a story: a writer works with stand-ins, and the names are put back into its drafts."""

import dataclasses
from collections.abc import Callable, Sequence

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.text import names, prose
from vst_jax.types.drafts import Draft, Request
from vst_jax.types.options import Options
from vst_jax.writers.filtering import with_rewrites


class Naming:
    """The names of one request, which are those in its note and any included phrase that the writer cannot spell."""

    def __init__(self, options: Options, lexicon: Lexicon, can_spell: Callable[[str], bool]) -> None:
        def is_common(word: str) -> bool:
            # A name can often be spelled from the pieces of other words, so one with a capital must be known whole.
            return can_spell(word.lower()) and (word.lower() in lexicon.forms or not word[0].isupper())

        def needs_stand_in(phrase: str) -> bool:
            # The full stop of "St. Louis" would pass for the end of a sentence.
            return not can_spell(phrase) or "." in phrase or prose.mentions(phrase, names.STAND_INS)

        in_note = names.names_in(options.about, is_common)
        # When a story is mended, a name is wanted only where it was, so one that the user typed over stays out.
        replaced = " ".join(options.rejected)
        self._wanted = [name for name in in_note if not options.kept or prose.mentions(replaced, [name])]
        included = (phrase for phrases in options.included for phrase in phrases)
        unusual = list(filter(needs_stand_in, included))
        self._aliases = names.Aliases.of([*in_note, *unusual])

    def hidden(self, request: Request) -> Request:
        """Returns the request as the writer is to read it. It excludes the spare stand-ins, so no name is invented."""
        hide = self._aliases.hide
        options = request.options
        in_use = self._aliases.stand_ins.values()
        hidden_options = dataclasses.replace(
            options,
            about=names.with_plain_apostrophes(hide(options.about)),
            included=[[hide(phrase) for phrase in phrases] for phrases in options.included],
            kept=[hide(passage) for passage in options.kept],
            rejected=[hide(passage) for passage in options.rejected],
            excluded=[phrase for phrase in (*options.excluded, *names.STAND_INS) if phrase.title() not in in_use],
        )
        concepts = [[hide(word) for word in words] for words in request.concepts]
        return Request(request.window, concepts, hidden_options)

    def count_missing(self, draft: Draft) -> int:
        """Returns the number of the note's names that a draft lacks."""
        text = " ".join(draft.passages)
        return sum(not prose.mentions(text, [self._aliases.stand_ins[name]]) for name in self._wanted)

    def finish(self, drafts: Sequence[Draft], min_drafts: int) -> list[Draft]:
        """Returns the drafts that lack the fewest names, and at least `min_drafts`, with the names put back."""
        best_first = sorted(drafts, key=self.count_missing)
        fewest = min(map(self.count_missing, drafts), default=0)
        count = max(min_drafts, sum(self.count_missing(draft) == fewest for draft in drafts))
        restore = self._aliases.restore
        return [Draft(list(map(restore, draft.passages)), restore(draft.title)) for draft in best_first[:count]]


def write_with_names(
    write: Callable[[list[Request]], list[list[Draft]]],
    requests: Sequence[Request],
    namings: Sequence[Naming],
    min_drafts: int,
    retries: int,
) -> list[list[Draft]]:
    """Returns each request's drafts. One whose drafts all lack a name is written again, `retries` times at most."""
    hidden = [naming.hidden(request) for naming, request in zip(namings, requests, strict=True)]
    drafts = write(hidden)
    for attempt in range(retries):
        is_lacking = [all(map(naming.count_missing, texts)) for naming, texts in zip(namings, drafts, strict=True)]
        drafts = with_rewrites(drafts, hidden, is_lacking, write, attempt, "names")
    return [naming.finish(texts, min_drafts) for naming, texts in zip(namings, drafts, strict=True)]
