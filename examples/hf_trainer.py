"""Hugging Face's Trainer on a mount: a tiny GPT-2 over the bytes of each record's "text".

torchrun --standalone --nproc-per-node 2 examples/hf_trainer.py /mnt/data out --steps 10
python examples/hf_trainer.py /mnt/data out --steps 20 --resume out/checkpoint-10
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
from batches import Batch, Batches
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

CONTEXT = 64
# Accelerate would name it "cpu:0", onto which PyTorch cannot load a checkpoint. Not for GPUs.
os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"

parser = argparse.ArgumentParser()
parser.add_argument("mount", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--batch-size", type=int, default=4)
parser.add_argument("--resume", type=Path, help="a checkpoint-N folder")


def collate(batch: Batch) -> dict[str, Any]:
    rows = [torch.tensor(list(record["text"].encode()[:CONTEXT])) for record in batch]
    return {
        "input_ids": pad_sequence(rows, batch_first=True),
        "labels": pad_sequence(rows, batch_first=True, padding_value=-100),
        "records": [record["_global_index"] for record in batch],
    }


class MountTrainer(Trainer):
    def get_train_dataloader(self) -> DataLoader:
        # The batches are already this rank's. Trainer's own method hands the loader to Accelerate,
        # which would read on rank 0 alone, or shard it again.
        return DataLoader(self.train_dataset, batch_size=None, collate_fn=collate, num_workers=1)

    def training_step(self, model: Any, inputs: dict[str, Any], *rest: Any) -> torch.Tensor:
        line = {"step": self.state.global_step, "rank": self.args.process_index}
        sys.stdout.write(json.dumps({**line, "records": inputs.pop("records")}) + "\n")
        return super().training_step(model, inputs, *rest)


class SavePlace(TrainerCallback):
    """Counts the records that have been trained on, and saves the count in each checkpoint."""

    def __init__(self, place: dict[str, Any]) -> None:
        self.place = place

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        batches = args.world_size * args.gradient_accumulation_steps
        self.place["start"] += batches * args.per_device_train_batch_size

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.should_save:
            checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
            (checkpoint / "recordfs.json").write_text(json.dumps(self.place))


def main(args: argparse.Namespace) -> None:
    training = TrainingArguments(
        output_dir=str(args.output),
        max_steps=args.steps,
        per_device_train_batch_size=args.batch_size,
        save_steps=5,
        ignore_data_skip=True,  # `start` resumes; Trainer would skip as many batches again
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    if args.resume:
        place = json.loads((args.resume / "recordfs.json").read_text())
    else:
        # Without an end, Trainer never begins the loader again: `max_steps` stops the run.
        state = (args.mount / "sessions/start=0,epochs=inf,ids=true/state").read_text().strip()
        place = {"state": state, "start": 0}
    name = (
        f"{place['state']},start={place['start']},batch_size={args.batch_size},"
        f"rank={training.process_index},world={training.world_size}"
    )
    config = GPT2Config(
        vocab_size=256, n_positions=CONTEXT, n_embd=32, n_layer=1, n_head=2,
        bos_token_id=0, eos_token_id=0,
    )  # fmt: skip
    MountTrainer(
        model=GPT2LMHeadModel(config),
        args=training,
        train_dataset=Batches(args.mount / "sessions" / name),
        callbacks=[SavePlace(place)],
    ).train(resume_from_checkpoint=args.resume and str(args.resume))


if __name__ == "__main__":
    main(parser.parse_args())
