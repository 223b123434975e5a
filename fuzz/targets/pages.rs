//! A whole Parquet file: its page headers, codecs and encodings. Also a deletion vector.

#![no_main]

use rocklake_doctor::files::data::{Request, data_in, positions_in_vector};
use rocklake_doctor::files::{Footer, Target};

/// A few bytes can hold billions of values, which only take time.
const MOST_VALUES: u64 = 1 << 20;

rocklake_doctor_fuzz::target!(|input| {
    drop(positions_in_vector(input));
    let Ok(footer) = Footer::of_file(input) else {
        return;
    };
    if footer
        .fields()
        .any(|(leaf, _)| footer.facts(leaf, None).values > MOST_VALUES)
    {
        return;
    }
    let request = Request {
        file: Target {
            path: &Default::default(),
            size: input.len() as u64,
            key: None,
        },
        footer: &footer,
        tests: Vec::new(),
        numbers_in: footer.positions_leaf(),
        wants_only_numbers: false,
    };
    drop(data_in(&request, &input.to_vec().into()));
});
