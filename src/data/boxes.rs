//! The ways in which four numbers give a box, and the box round some points.

use crate::base::format::keywords;
use crate::base::geometry::Size;

keywords! {
    /// What the four numbers of a box are.
    BoxFormat {
        /// Left, top, right and bottom, in pixels.
        Xyxy = "xyxy",
        /// Left, top, width and height, in pixels, as in COCO.
        Xywh = "xywh",
        /// The centre's x and y, the width and the height, in pixels.
        Cxcywh = "cxcywh",
        /// The same as shares of the picture's width and height, as YOLO and DETR have them.
        CxcywhNormalized = "cxcywh_normalized",
    }
}

impl BoxFormat {
    /// The pixels that one unit of x and of y stand for, in a picture of `size`.
    fn unit(self, size: Size) -> [f64; 2] {
        if self == Self::CxcywhNormalized { [size.width as f64, size.height as f64] } else { [1.0; 2] }
    }

    /// The left, top, right and bottom of a box in a picture of `size`.
    pub(crate) fn to_corners(self, numbers: [f64; 4], size: Size) -> [f64; 4] {
        let [x, y, width, height] = std::array::from_fn(|index| numbers[index] * self.unit(size)[index % 2]);
        match self {
            Self::Xyxy => numbers,
            Self::Xywh => [x, y, x + width, y + height],
            _ => [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0],
        }
    }

    /// The reverse of [`Self::to_corners`].
    pub(crate) fn of_corners(self, corners @ [left, top, right, bottom]: [f64; 4], size: Size) -> [f64; 4] {
        let numbers = match self {
            Self::Xyxy => corners,
            Self::Xywh => [left, top, right - left, bottom - top],
            _ => [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top],
        };
        std::array::from_fn(|index| numbers[index] / self.unit(size)[index % 2])
    }
}

/// The smallest box that holds all of `points`, as its left, top, right and bottom.
pub(crate) fn box_round(points: impl IntoIterator<Item = [f64; 2]>) -> Option<[f64; 4]> {
    let boxes = points.into_iter().map(|[x, y]| [x, y, x, y]);
    boxes.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}
