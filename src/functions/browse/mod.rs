use crate::duck::Function;

pub static ALL: &[&Function] = &[];
