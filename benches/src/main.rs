//! With the argument `serve`, times calls from Rust for the Python scripts. Otherwise compares the SVD
//! with nalgebra's and faer's, on the rows that contain the argument.

mod serve;
mod svd;
mod timing;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("serve") => serve::serve_requests(),
        filter => svd::print_comparison(filter.unwrap_or_default()),
    }
}
