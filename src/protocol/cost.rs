//! The memory that it takes to take a JSON text apart, which depends on more than its length.

use super::split::count_values;

pub const MAX_VALUES_TO_REWRITE: usize = 1_000_000;
/// The worst that was measured, on a body of nothing but short fields.
const BYTES_FOR_A_VALUE: usize = 200;

/// The most that `json` takes in parts and in `copies`, unless it has too many values to be taken apart.
pub fn rewriting_bytes(json: &[u8], copies: usize) -> Option<usize> {
    let values = count_values(json);
    (values <= MAX_VALUES_TO_REWRITE).then(|| values * BYTES_FOR_A_VALUE + json.len() * copies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_on_values_and_not_on_length() {
        let list = |length| serde_json::to_string(&vec![0; length]).unwrap();
        assert!(rewriting_bytes(list(MAX_VALUES_TO_REWRITE).as_bytes(), 1).is_some());
        let too_long = list(MAX_VALUES_TO_REWRITE + 1);
        assert_eq!(rewriting_bytes(too_long.as_bytes(), 1), None);
        assert!(rewriting_bytes(format!("\"{too_long}\"").as_bytes(), 1).is_some());
    }
}
