"""usage: vst prepare --config C --data DIR --vist DIR [flags]

Writes the features, tags, vocabulary and graph that training needs, and counts what it found."""

from vst_jax.cli.flags import Flags

_LINES = {
    "stories": "{stories} stories, {stories_left_out} left out; "
    "photos: {photo_files} files, {photo_captions} captions, {photos_missing} missing",
    "utterances": "{utterances} utterances; left out: {unfinished} unfinished, {unknown_trait} of an unknown trait",
}


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.add_recipe()
    flags.require("data", "The folder, or gs:// path, to write to.")
    flags.add_sources()
    flags.add_overwrite()
    flags.add_cluster()
    flags.parse()
    recipe = flags.recipe()
    sources = None if recipe.generated_corpus else flags.sources()

    with flags.cluster():
        from vst_jax.data import corpus, dataset, prepare
        from vst_jax.parallel import hosts
        from vst_jax.training import smoke

        if sources:
            prepare.prepare(recipe.data, corpus.Sources(**sources), flags["data"], recipe.parallel, flags["overwrite"])
        else:
            smoke.prepare(recipe, flags["data"], flags["overwrite"])
        for split, counts in dataset.Prepared.open(flags["data"]).report.items() if hosts.leads() else ():
            if counts.get("files_unreadable"):
                print(f"{split}: {counts['files_unreadable']} photo files could not be read; they are listed above")
            print(*(f"{split}: {line.format(**counts)}" for kind, line in _LINES.items() if kind in counts), sep="\n")
