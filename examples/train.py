"""A PyTorch training loop, on the GPU if there is one. Each step is a frame.

    perfzone run -o train.pz examples/train.py
    perfzone frames train.pz

On the CPU, a GPU zone is an ordinary one.
"""

import sys

import torch

import perfzone as pz

BATCH, FEATURES = 256, 64


def main(steps: int) -> None:
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    truth = torch.randn(FEATURES, 10)
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10)
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    for step in range(steps):
        pz.frame()
        with pz.zone("load"):
            inputs = torch.randn(BATCH, FEATURES)
            inputs, labels = inputs.to(device), (inputs @ truth).argmax(1).to(device)
        with pz.zone("train"):
            with pz.gpu_zone("forward", device, batch=BATCH):
                loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            with pz.gpu_zone("backward", device):
                optimizer.zero_grad()
                loss.backward()
            with pz.gpu_zone("optimize", device):
                optimizer.step()
        if step % 100 == 0 or step == steps - 1:
            with pz.zone("log"):  # item() waits for the device
                print(f"step {step}: loss {loss.item():.3f} on {device}")
    pz.frame()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
