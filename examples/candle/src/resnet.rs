//! ResNet-18, with the names that timm gives its weights.

use candle_core::{DType, Device, Module, Result, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, Linear, VarBuilder, batch_norm, conv2d_no_bias, linear};

/// A convolution into which the batch norm after it is folded. `names` are those of the two.
fn convolution(
    weights: &VarBuilder,
    names: [&str; 2],
    channels: [usize; 2],
    kernel: usize,
    stride: usize,
) -> Result<Conv2d> {
    let config = Conv2dConfig { stride, padding: kernel / 2, ..Default::default() };
    let norm = batch_norm(channels[1], 1e-5, weights.pp(names[1]))?;
    conv2d_no_bias(channels[0], channels[1], kernel, config, weights.pp(names[0]))?.absorb_bn(&norm)
}

/// Two convolutions, and a shortcut around them.
struct Block {
    first: Conv2d,
    second: Conv2d,
    /// Set where the block halves the picture.
    shortcut: Option<Conv2d>,
}

impl Block {
    fn load(weights: &VarBuilder, channels: [usize; 2]) -> Result<Self> {
        let stride = channels[1] / channels[0];
        let shortcut = || convolution(weights, ["downsample.0", "downsample.1"], channels, 1, stride);
        Ok(Self {
            first: convolution(weights, ["conv1", "bn1"], channels, 3, stride)?,
            second: convolution(weights, ["conv2", "bn2"], [channels[1]; 2], 3, 1)?,
            shortcut: (stride > 1).then(shortcut).transpose()?,
        })
    }
}

impl Module for Block {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let shortcut = self.shortcut.as_ref().map_or(Ok(input.clone()), |shortcut| input.apply(shortcut))?;
        (input.apply(&self.first)?.relu()?.apply(&self.second)? + shortcut)?.relu()
    }
}

pub struct ResNet18 {
    stem: Conv2d,
    blocks: Vec<Block>,
    head: Linear,
}

impl ResNet18 {
    pub fn load(safetensors: Vec<u8>) -> Result<Self> {
        let weights = VarBuilder::from_buffered_safetensors(safetensors, DType::F32, &Device::Cpu)?;
        let mut blocks = Vec::new();
        for (layer, [before, after]) in (1..).zip([[64, 64], [64, 128], [128, 256], [256, 512]]) {
            blocks.push(Block::load(&weights.pp(format!("layer{layer}.0")), [before, after])?);
            blocks.push(Block::load(&weights.pp(format!("layer{layer}.1")), [after, after])?);
        }
        let stem = convolution(&weights, ["conv1", "bn1"], [3, 64], 7, 2)?;
        Ok(Self { stem, blocks, head: linear(512, 1000, weights.pp("fc"))? })
    }
}

impl Module for ResNet18 {
    fn forward(&self, images: &Tensor) -> Result<Tensor> {
        // After a ReLU, a border of zeros never wins the maximum.
        let stem = images.apply(&self.stem)?.relu()?.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?;
        let features = self
            .blocks
            .iter()
            .try_fold(stem.max_pool2d_with_stride(3, 2)?, |input, block| input.apply(block))?;
        features.mean((2, 3))?.apply(&self.head)
    }
}
