"""usage: vst prepare --config C --data DIR --vist DIR [flags]

Writes the features, tags, vocabulary and graph that training needs, and counts what it found."""

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import RecipeFlags
from vst_jax.cli.shared_flags import ClusterFlags, SourceFlags, define_overwrite, required

# A line is printed if a split has the count that is its key.
_LINES = {
    "stories": "{stories} stories, {stories_left_out} left out; "
    "photos: {photo_files} files, {photo_captions} captions, {photos_missing} missing",
    "utterances": "{utterances} utterances; left out: {unfinished} unfinished, {unknown_trait} of an unknown trait",
}


def main(argv: list[str]) -> None:
    """Runs `vst prepare`."""
    values = flags.FlagValues()
    config = RecipeFlags(values, argv)
    data = flags.DEFINE_string("data", None, "The folder, or gs:// path, to write to. Required.", values)
    source_flags = SourceFlags(values)
    overwrite = define_overwrite(values)
    cluster = ClusterFlags(values)
    parse(values, argv, __doc__)
    folder = required(data)
    recipe = config.recipe()
    sources = None if recipe.generated_corpus else source_flags.sources()

    with cluster.joined():
        from vst_jax.data.dataset import Prepared
        from vst_jax.data.prepare import prepare
        from vst_jax.parallel import hosts
        from vst_jax.training import smoke

        if sources:
            prepare(recipe.data, sources, folder, recipe.parallel, overwrite.value)
        else:
            smoke.prepare(recipe, folder, overwrite.value)
        if hosts.leads():
            _print_report(Prepared.open(folder).report)


def _print_report(report: dict[str, dict[str, int]]) -> None:
    for split, counts in report.items():
        if counts.get("files_unreadable"):
            print(f"{split}: {counts['files_unreadable']} photo files could not be read; they are listed above")
        for key, line in _LINES.items():
            if key in counts:
                print(f"{split}: {line.format(**counts)}")
