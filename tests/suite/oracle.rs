//! Textbook versions of the methods, on nalgebra, that share no code with the library.

use rand::rngs::StdRng;

use crate::support::{C, Mat, TestScalar, generate_gaussian, generate_orthonormal};

/// A row-major tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    pub dims: Vec<usize>,
    pub entries: Vec<C>,
}

impl Dense {
    pub fn from_slice<T: TestScalar>(dims: &[usize], entries: &[T]) -> Self {
        let entries = entries[..dims.iter().product()].iter().map(|entry| entry.widen()).collect();
        Self { dims: dims.to_vec(), entries }
    }

    pub fn from_fn(dims: &[usize], mut entry: impl FnMut(&[usize]) -> C) -> Self {
        let entries = (0..dims.iter().product())
            .map(|flat_index| entry(&unravel_index(dims, flat_index)))
            .collect();
        Self { dims: dims.to_vec(), entries }
    }

    pub fn generate_gaussian<T: TestScalar>(rng: &mut StdRng, dims: &[usize]) -> Self {
        Self {
            dims: dims.to_vec(),
            entries: generate_gaussian::<T>(rng, dims.iter().product(), 1).as_slice().to_vec(),
        }
    }

    /// A tensor of these ranks, plus Gaussian noise of relative norm `noise`.
    pub fn generate_low_rank<T: TestScalar>(
        rng: &mut StdRng,
        dims: &[usize],
        ranks: &[usize],
        noise: f64,
    ) -> Self {
        let factors = dims
            .iter()
            .zip(ranks)
            .map(|(&rows, &cols)| generate_orthonormal::<T>(rng, rows, cols))
            .collect();
        let (mut x, perturbation) = (
            Model { core: Self::generate_gaussian::<T>(rng, ranks), factors }.reconstruct(),
            Self::generate_gaussian::<T>(rng, dims),
        );
        let noise_factor = noise * x.norm() / perturbation.norm();
        x.entries
            .iter_mut()
            .zip(perturbation.entries)
            .for_each(|(entry, perturbation)| *entry += perturbation * noise_factor);
        x.scale::<T>(1.0)
    }

    /// `factor` times the tensor, rounded to `T`.
    pub fn scale<T: TestScalar>(&self, factor: f64) -> Self {
        let entries = self.entries.iter().map(|entry| T::narrow(entry * factor).widen()).collect();
        Self { dims: self.dims.clone(), entries }
    }

    pub fn narrow<T: TestScalar>(&self) -> Vec<T> {
        self.entries.iter().map(|&entry| T::narrow(entry)).collect()
    }

    pub fn norm(&self) -> f64 {
        self.entries.iter().map(C::norm_sqr).sum::<f64>().sqrt()
    }

    pub fn l1_norm(&self) -> f64 {
        self.entries.iter().map(|entry| entry.norm()).sum()
    }

    pub fn distance_to(&self, other: &Self) -> f64 {
        assert_eq!(self.dims, other.dims);
        self.entries.iter().zip(&other.entries).map(|(a, b)| (a - b).norm_sqr()).sum::<f64>().sqrt()
    }

    pub fn unfold(&self, mode: usize) -> Mat {
        let (rows, inner) = (self.dims[mode], self.dims[mode + 1..].iter().product::<usize>());
        Mat::from_fn(rows, self.entries.len() / rows, |i, j| {
            self.entries[(j / inner * rows + i) * inner + j % inner]
        })
    }

    pub fn mode_product(&self, mode: usize, matrix: &Mat) -> Self {
        let (product, mut dims) = (matrix * self.unfold(mode), self.dims.clone());
        let (rows, inner) = (matrix.nrows(), dims[mode + 1..].iter().product::<usize>());
        dims[mode] = rows;
        let get_entry = |flat_index: usize| {
            product[(
                flat_index / inner % rows,
                flat_index / inner / rows * inner + flat_index % inner,
            )]
        };
        Self { dims, entries: (0..product.len()).map(get_entry).collect() }
    }

    pub fn project(&self, factors: &[Mat], skipped_mode: Option<usize>) -> Self {
        let modes = (0..factors.len()).filter(|&mode| Some(mode) != skipped_mode);
        modes.fold(self.clone(), |x, mode| x.mode_product(mode, &factors[mode].adjoint()))
    }
}

pub fn unravel_index(dims: &[usize], flat_index: usize) -> Vec<usize> {
    (0..dims.len())
        .map(|mode| flat_index / dims[mode + 1..].iter().product::<usize>() % dims[mode])
        .collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub core: Dense,
    pub factors: Vec<Mat>,
}

impl Model {
    pub fn from_factors(x: &Dense, factors: Vec<Mat>) -> Self {
        Self { core: x.project(&factors, None), factors }
    }

    pub fn reconstruct(&self) -> Dense {
        self.factors
            .iter()
            .enumerate()
            .fold(self.core.clone(), |x, (mode, factor)| x.mode_product(mode, factor))
    }

    pub fn relative_error(&self, x: &Dense) -> f64 {
        self.reconstruct().distance_to(x) / x.norm()
    }
}

/// U, the singular values and Vᴴ, by faer.
pub fn svd(a: &Mat) -> (Mat, Vec<f64>, Mat) {
    let svd = faer::MatRef::from_column_major_slice(a.as_slice(), a.nrows(), a.ncols())
        .thin_svd()
        .unwrap();
    let convert = |m: faer::MatRef<'_, C>| Mat::from_fn(m.nrows(), m.ncols(), |i, j| m[(i, j)]);
    (
        convert(svd.U()),
        svd.S().column_vector().iter().map(|value| value.re).collect(),
        convert(svd.V()).adjoint(),
    )
}

pub fn polar(a: &Mat) -> Mat {
    let (u, _, vh) = svd(a);
    u * vh
}

fn compute_leading_vectors(a: &Mat, rank: usize) -> Mat {
    svd(a).0.columns(0, rank).into()
}

pub fn hosvd(x: &Dense, ranks: &[usize]) -> Model {
    let (mut core, mut factors) = (x.clone(), Vec::new());
    for (mode, &rank) in ranks.iter().enumerate() {
        factors.push(compute_leading_vectors(&core.unfold(mode), rank));
        core = core.mode_product(mode, &factors[mode].adjoint());
    }
    Model { core, factors }
}

fn run_alternating_updates(
    x: &Dense,
    mut factors: Vec<Mat>,
    sweep_count: usize,
    update: impl Fn(&Mat, &Mat) -> Mat,
) -> Model {
    for mode in (0..x.dims.len()).cycle().take(sweep_count * x.dims.len()) {
        factors[mode] = update(&x.project(&factors, Some(mode)).unfold(mode), &factors[mode]);
    }
    Model::from_factors(x, factors)
}

pub fn hooi(x: &Dense, initial: Vec<Mat>, sweep_count: usize) -> Model {
    run_alternating_updates(x, initial, sweep_count, |a, factor| {
        compute_leading_vectors(a, factor.ncols())
    })
}

pub fn compute_signs(a: &Mat, q: &Mat) -> Mat {
    (a.adjoint() * q).map(|z| if z.norm() > 0.0 { z / z.norm() } else { z })
}

/// For real data: iterates until the signs repeat.
pub fn l1_pca(a: &Mat, initial: &Mat) -> Mat {
    let mut previous_signs = compute_signs(a, initial);
    loop {
        let q = polar(&(a * &previous_signs));
        let next_signs = compute_signs(a, &q);
        if (&next_signs - &previous_signs).norm() < 0.5 {
            return q;
        }
        previous_signs = next_signs;
    }
}

pub fn l1_hooi(x: &Dense, initial: Vec<Mat>, sweep_count: usize) -> Model {
    run_alternating_updates(x, initial, sweep_count, l1_pca)
}
