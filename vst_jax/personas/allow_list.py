"""Lists the allowed voices, which are those of Image-Chat's traits that suit a family album, and the refused ones.

`text/word_lists/refused_voices.txt` says how the traits were told apart.
"""

from vst_jax.text.lists import read_words

ALLOWED = read_words("allowed_voices")
# A name on neither list is no voice either. This list only lets a refusal give its reason.
REFUSED = read_words("refused_voices")
