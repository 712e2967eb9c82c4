"""Trains a tiny model to guess the next byte of each record's "text", with checkpoints.

Stop it at any time, and run it again with any number of ranks and any batch size:

    torchrun --standalone --nproc-per-node 2 examples/torchrun_job.py /mnt/data checkpoint.pt
"""

import argparse
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from batches import Batches
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("mount", type=Path)
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--batch-size", type=int, default=8)
parser.add_argument("--save-every", type=int, default=5)


def main(args: argparse.Namespace) -> None:
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    model = torch.nn.Embedding(256, 256)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        state, start, step = saved["state"], saved["start"], saved["step"]
    else:
        # `state` spells out the order and the data. `tail=keep` repeats no record at the end.
        state = (args.mount / "sessions/start=0,tail=keep,ids=true/state").read_text().strip()
        start = step = 0

    name = f"{state},start={start},batch_size={args.batch_size},rank={rank},world={world}"
    loader = DataLoader(Batches(args.mount / "sessions" / name), batch_size=None, num_workers=1)

    def save() -> None:
        weights = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save({**weights, "state": state, "start": start, "step": step}, f"{args.checkpoint}~")
        Path(f"{args.checkpoint}~").replace(args.checkpoint)

    parallel = DistributedDataParallel(model)
    with parallel.join():  # in the last step, some ranks may have no batch; rank 0 always has one
        for batch in loader:
            text = torch.tensor(list("\n".join(record["text"] for record in batch).encode()))
            loss = torch.nn.functional.cross_entropy(parallel(text[:-1]), text[1:])
            records = [record["_global_index"] for record in batch]
            line = {"step": step, "rank": rank, "loss": round(loss.item(), 3), "records": records}
            sys.stdout.write(json.dumps(line) + "\n")  # one write, so that ranks' lines stay whole
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            # The loader reads ahead, so count what has been trained on, not what has been read.
            start, step = start + world * args.batch_size, step + 1
            if rank == 0 and step % args.save_every == 0:
                save()
    if rank == 0:
        save()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(parser.parse_args())
