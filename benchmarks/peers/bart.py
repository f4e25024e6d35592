"""Runs BART in transformers on PyTorch, with SDPA attention, a fused optimiser and autocast."""

from typing import Any

import numpy as np
import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_SEARCHES: dict[str, dict[str, Any]] = {
    "greedy": {},
    "nucleus": {"do_sample": True, "temperature": 0.9, "top_p": 0.9, "top_k": 0},
    "beam 3": {"num_beams": 3},
}


def save_random(folder: str, config: dict[str, Any]) -> None:
    """Saves a BART that has random weights, with the sizes in `config`."""
    torch.manual_seed(0)
    transformers.BartForConditionalGeneration(transformers.BartConfig(**config)).save_pretrained(folder)


def load(folder: str, dtype: str, **settings: Any) -> Any:
    """Returns the BART in a folder, on the device. The `settings` replace those of its `config.json`."""
    model: Any = transformers.BartForConditionalGeneration.from_pretrained(
        folder, dtype=getattr(torch, dtype), **settings
    )
    return model.to(DEVICE)


class Decoder:
    """The side of the decoding benchmark that runs the `generate` of transformers."""

    def __init__(self, folder: str, dtype: str, compiled: bool = False) -> None:
        self._model = load(folder, dtype).eval()
        ids = {"decoder_start_token_id": 2, "eos_token_id": 2, "forced_eos_token_id": 2, "pad_token_id": 1}
        # With a static cache on a GPU, `generate` compiles the decoder's step by itself.
        self._model.generation_config = transformers.GenerationConfig(
            **ids, cache_implementation="static" if compiled else None
        )

    @torch.no_grad()
    def decode(self, source: np.ndarray, search: str, tokens: int) -> np.ndarray:
        """Returns a given number of tokens for each row of `source`, by the named search."""
        lengths = {"max_new_tokens": tokens, "min_new_tokens": tokens - 1}
        generated = self._model.generate(torch.tensor(source, device=DEVICE), **lengths, **_SEARCHES[search])
        return generated[:, 1:].cpu().numpy()


class _Lora(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, rank: int) -> None:
        super().__init__()
        self.linear = linear
        self.down = torch.nn.Linear(linear.in_features, rank, bias=False, device=DEVICE)
        self.up = torch.nn.Linear(rank, linear.out_features, bias=False, device=DEVICE)
        torch.nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.linear(x) + self.up(2 * self.down(x))


class Trainer:
    """The side of the training benchmark that trains BART in PyTorch, by LoRA if `rank` is not zero."""

    def __init__(self, folder: str, dtype: str, rank: int, dropout: float, rate: float) -> None:
        # Frozen weights need no float32 copy.
        self._model = load(
            folder, dtype if rank else "float32", dropout=dropout, attention_dropout=0.0, activation_dropout=0.0
        )
        self._autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16")
        if rank:
            self._model.requires_grad_(False)
            for name, module in list(self._model.model.named_modules()):
                if isinstance(module, torch.nn.Linear):
                    self._model.model.set_submodule(name, _Lora(module, rank))
        self._trained = [weight for weight in self._model.parameters() if weight.requires_grad]
        self._optimiser = torch.optim.AdamW(self._trained, rate, fused=True)

    def _loss(self, source: np.ndarray, target: np.ndarray) -> torch.Tensor:
        with self._autocast:
            return self._model(
                torch.tensor(source, device=DEVICE), labels=torch.tensor(target, device=DEVICE), use_cache=False
            ).loss

    def plain_loss(self, source: np.ndarray, target: np.ndarray) -> float:
        """Returns the mean loss of the target's tokens, without dropout."""
        self._model.eval()
        return self._loss(source, target).item()

    def train(self, source: np.ndarray, target: np.ndarray, steps: int) -> None:
        """Takes a given number of steps on one batch, and waits for the last."""
        self._model.train()
        for _ in range(steps):
            loss = self._loss(source, target)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._trained, 1.0, foreach=True)
            self._optimiser.step()
            self._optimiser.zero_grad()
        loss.item()
