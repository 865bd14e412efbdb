//! The words of conditions and Events. Each says what happened, and what to do next.
//!
//! The message of a wait names neither requests nor times, so that asking again rewrites nothing.

mod failing;
mod held;
mod lack;
mod released;
mod stalled;
pub mod upgrade;
mod waiting;

pub use self::failing::*;
pub use self::held::*;
pub use self::lack::lack;
pub use self::released::*;
pub use self::stalled::*;
pub use self::waiting::*;
