"""Trains a toy denoiser on folders such as `10_cats`, with `.txt` captions: diffusion_buckets.py FOLDER"""

import sys

import torch
from torch import nn
from torchvision.transforms import v2

from feedmill import ops
from feedmill.torch import Loader

loader = Loader(
    source={"kind": "folder", "path": sys.argv[1], "fields": ["txt"], "repeats": "prefix", "shuffle": True},
    buckets=[[256, 256], [224, 288], [288, 224], [192, 320], [320, 192]],
    transform=[
        ops.fit_bucket(random_crop=True),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5], [0.5]),
    ],
    tensors=["image", "txt"],
    batch_size=4,
)
embed = nn.EmbeddingBag(256, 3).to(loader.device)
denoise = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 3, 1)).to(loader.device)
optimizer = torch.optim.AdamW([*embed.parameters(), *denoise.parameters()])
for images, captions in loader:
    letters = [torch.tensor([list(caption.encode())], device=loader.device) for caption in captions]
    condition = torch.cat([embed(row) for row in letters])[..., None, None]
    noise, time = torch.randn_like(images), torch.rand_like(images[:, :1, :1, :1])
    loss = nn.MSELoss()(denoise(images.lerp(noise, time) + condition), noise - images)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{list(images.shape)} {captions[0]!r}: loss {loss:.3f}")
