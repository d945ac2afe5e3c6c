//! Projective maps of the plane.

/// A 3 x 3 matrix in row-major order, which acts on the column vector (x, y, 1).
pub type Matrix = [[f64; 3]; 3];

pub const IDENTITY: Matrix = scaling([1.0; 2], [0.0; 2]);

/// The map that multiplies x and y by `factor`, and then adds `offset`.
pub const fn scaling(factor: [f64; 2], offset: [f64; 2]) -> Matrix {
    [[factor[0], 0.0, offset[0]], [0.0, factor[1], offset[1]], [0.0, 0.0, 1.0]]
}

/// The map that applies `first`, and then `second`.
pub fn product(second: &Matrix, first: &Matrix) -> Matrix {
    second.map(|row| {
        [0, 1, 2]
            .map(|column| row[0] * first[0][column] + row[1] * first[1][column] + row[2] * first[2][column])
    })
}

pub fn apply(matrix: &Matrix, [x, y]: [f64; 2]) -> [f64; 2] {
    let [x, y, w] = matrix.map(|row| row[0] * x + row[1] * y + row[2]);
    [x / w, y / w]
}

fn cofactor(matrix: &Matrix, row: usize, column: usize) -> f64 {
    let entry = |down: usize, across: usize| matrix[(row + down) % 3][(column + across) % 3];
    entry(1, 1) * entry(2, 2) - entry(1, 2) * entry(2, 1)
}

pub fn determinant(matrix: &Matrix) -> f64 {
    (0..3).map(|column| matrix[0][column] * cofactor(matrix, 0, column)).sum()
}

/// The inverse map, or `None` if `matrix` flattens the plane to a line or a point.
pub fn inverse(matrix: &Matrix) -> Option<Matrix> {
    let determinant = determinant(matrix);
    let inverse = [0, 1, 2].map(|row| [0, 1, 2].map(|column| cofactor(matrix, column, row) / determinant));
    inverse.as_flattened().iter().all(|entry| entry.is_finite()).then_some(inverse)
}

/// The map that takes each of four points to its partner. `None` if three points of either set are collinear.
pub fn between(from: [[f64; 2]; 4], to: [[f64; 2]; 4]) -> Option<Matrix> {
    // Takes the three unit vectors and their sum to the points.
    let from_basis = |[a, b, c, d]: [[f64; 2]; 4]| {
        let columns = [[a[0], b[0], c[0]], [a[1], b[1], c[1]], [1.0; 3]];
        // The cofactors stand for the inverse: with whole numbers they are exact, so collinear points are noticed.
        let weights = [0, 1, 2].map(|column| {
            (0..3).map(|row| cofactor(&columns, row, column) * [d[0], d[1], 1.0][row]).sum::<f64>()
        });
        let is_flat = determinant(&columns) == 0.0 || weights.contains(&0.0);
        (!is_flat).then(|| columns.map(|row| [0, 1, 2].map(|column| row[column] * weights[column])))
    };
    let map = product(&from_basis(to)?, &inverse(&from_basis(from)?)?);
    let scale = if map[2][2] == 0.0 { 1.0 } else { map[2][2] };
    Some(map.map(|row| row.map(|entry| entry / scale)))
}

/// Whether `matrix` mirrors the neighbourhood of the point (x, y).
pub fn mirrors(matrix: &Matrix, [x, y]: [f64; 2]) -> bool {
    determinant(matrix) * (matrix[2][0] * x + matrix[2][1] * y + matrix[2][2]) < 0.0
}
