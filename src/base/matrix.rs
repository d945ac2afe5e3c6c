//! Projective maps of the plane.

/// Row by row. It acts on the column (x, y, 1).
pub type Matrix = [[f64; 3]; 3];

pub const IDENTITY: Matrix = scaling([1.0; 2], [0.0; 2]);

pub const fn scaling(factor: [f64; 2], offset: [f64; 2]) -> Matrix {
    [[factor[0], 0.0, offset[0]], [0.0, factor[1], offset[1]], [0.0, 0.0, 1.0]]
}

/// Does `first`, and then `second`.
pub fn product(second: &Matrix, first: &Matrix) -> Matrix {
    second
        .map(|row| [0, 1, 2].map(|at| row[0] * first[0][at] + row[1] * first[1][at] + row[2] * first[2][at]))
}

pub fn apply(matrix: &Matrix, [x, y]: [f64; 2]) -> [f64; 2] {
    let [x, y, w] = matrix.map(|row| row[0] * x + row[1] * y + row[2]);
    [x / w, y / w]
}

fn cofactor(matrix: &Matrix, row: usize, column: usize) -> f64 {
    let at = |down: usize, across: usize| matrix[(row + down) % 3][(column + across) % 3];
    at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
}

pub fn determinant(matrix: &Matrix) -> f64 {
    (0..3).map(|column| matrix[0][column] * cofactor(matrix, 0, column)).sum()
}

/// `None` where it flattens the plane to a line or a point.
pub fn inverse(matrix: &Matrix) -> Option<Matrix> {
    let determinant = determinant(matrix);
    let inverse = [0, 1, 2].map(|row| [0, 1, 2].map(|column| cofactor(matrix, column, row) / determinant));
    inverse.as_flattened().iter().all(|entry| entry.is_finite()).then_some(inverse)
}

/// The map that takes each of four points to its partner. `None` where three of either lie in a line.
pub fn between(from: [[f64; 2]; 4], to: [[f64; 2]; 4]) -> Option<Matrix> {
    // Takes the three unit vectors and their sum to the points.
    let from_basis = |[a, b, c, d]: [[f64; 2]; 4]| {
        let columns = [[a[0], b[0], c[0]], [a[1], b[1], c[1]], [1.0; 3]];
        // The cofactors stand for the inverse: with whole numbers they are exact, so a line is noticed.
        let weights = [0, 1, 2]
            .map(|at| (0..3).map(|row| cofactor(&columns, row, at) * [d[0], d[1], 1.0][row]).sum::<f64>());
        let is_flat = determinant(&columns) == 0.0 || weights.contains(&0.0);
        (!is_flat).then(|| columns.map(|row| [0, 1, 2].map(|at| row[at] * weights[at])))
    };
    let map = product(&from_basis(to)?, &inverse(&from_basis(from)?)?);
    let scale = if map[2][2] == 0.0 { 1.0 } else { map[2][2] };
    Some(map.map(|row| row.map(|entry| entry / scale)))
}

/// Whether what lies near `point` becomes its mirror image.
pub fn mirrors(matrix: &Matrix, [x, y]: [f64; 2]) -> bool {
    determinant(matrix) * (matrix[2][0] * x + matrix[2][1] * y + matrix[2][2]) < 0.0
}
