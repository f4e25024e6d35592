"""Renders a blind reading as self-contained HTML."""

from vst_jax.evaluation.study import CRITERIA, Study
from vst_jax.parallel.threads import thread_map
from vst_jax.report.pages import TEMPLATES, data_url

_PHOTO_SIDE = 360


def study_page(study: Study) -> str:
    """Returns the page on which a person compares pairs of stories. It does not say which system wrote which."""
    photos = list(dict.fromkeys(photo for pair in study.pairs for photo in pair.photos))
    images = thread_map(lambda photo: data_url(photo, _PHOTO_SIDE), photos)
    return TEMPLATES.get_template("study.html").render(
        study=study, criteria=CRITERIA, images=dict(zip(photos, images, strict=True))
    )
