"""Trains CLIP on WebDataset shards with captions: accelerate launch clip_shards.py SHARDS MODEL"""

import sys

import torch
from accelerate import Accelerator
from torchvision import transforms
from transformers import AutoModel, AutoTokenizer

from feedmill.torch import Loader

accelerator = Accelerator()
model, tokenizer = AutoModel.from_pretrained(sys.argv[2]).train(), AutoTokenizer.from_pretrained(sys.argv[2])
crop = transforms.RandomResizedCrop(224, (0.9, 1), interpolation=transforms.InterpolationMode.BICUBIC)
normalize = transforms.Normalize([0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758])
loader = Loader(
    source={"kind": "tar", "path": sys.argv[1], "fields": ["txt"], "label": False, "shuffle": True},
    transform=transforms.Compose([crop, transforms.ToTensor(), normalize]),
    tensors={"pixel_values": "image", "text": "txt"},
    batch_size=8,
    last_batch="drop",
)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-5), loader)
for epoch in range(2):
    for batch in loader:
        tokens = tokenizer(batch.pop("text"), padding=True, truncation=True, return_tensors="pt")
        loss = model(**batch, **tokens.to(accelerator.device), return_loss=True).loss
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
    accelerator.save_state("clip")
    accelerator.print(f"epoch {epoch}: loss {loss:.3f}")
