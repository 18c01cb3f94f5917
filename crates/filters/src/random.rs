//! Python's random generator, so that a seed gives what it gives under Ansible.

use callsheet_jinja::call::{Builtin, Raw};
use callsheet_jinja::{Context, Result, access, bail, builtins};
use callsheet_value::{Error, Value};
use num_bigint::{BigInt, BigUint};
use num_traits::{Signed, ToPrimitive, Zero};
use sha2::{Digest, Sha512};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "random" => random(context, end, start, step, seed),
    "shuffle" => shuffle(context, items, seed),
];

const SIZE: usize = 624;

/// The Mersenne Twister, seeded as `random.Random` seeds it.
pub struct Random {
    state: [u32; SIZE],
    used: usize,
}

/// Random bytes, which a resumed run gets again.
pub fn entropy(context: &dyn Context) -> Result<[u8; 32]> {
    context.reads_outside()?;
    if let Some(bytes) = context.repeatable_seed() {
        return Ok(bytes);
    }
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(format!("the system gave no random numbers: {error}")))?;
    Ok(bytes)
}

impl Random {
    pub fn seeded(seed: &Value) -> Result<Self> {
        let stretched = |bytes: &[u8]| BigUint::from_bytes_be(&[bytes, &Sha512::digest(bytes)].concat());
        Ok(Self::keyed(match (seed, seed.as_big_int()) {
            (_, Some(number)) => number.magnitude().clone(),
            (Value::Str(text), _) => stretched(text.as_bytes()),
            (Value::Bytes(bytes), _) => stretched(bytes),
            (Value::Float(number), _) => BigUint::from(float_hash(*number) as u64),
            _ => bail!("a seed must be a number or text, not '{}'", seed.type_name()),
        }))
    }

    fn for_seed(context: &dyn Context, seed: Option<Value>) -> Result<Self> {
        match seed {
            Some(seed) => Self::seeded(&seed),
            None => Ok(Self::keyed(BigUint::from_bytes_be(&entropy(context)?))),
        }
    }

    fn keyed(key: BigUint) -> Self {
        let key = if key.is_zero() { vec![0] } else { key.to_u32_digits() };
        let spread = |previous: u32, factor: u32| (previous ^ (previous >> 30)).wrapping_mul(factor);
        let mut state = [19_650_218; SIZE];
        for index in 1..SIZE {
            state[index] = spread(state[index - 1], 1_812_433_253).wrapping_add(index as u32);
        }
        let keyed_steps = SIZE.max(key.len());
        for (step, index) in (1..SIZE).cycle().take(keyed_steps + SIZE - 1).enumerate() {
            let (factor, added) = match step < keyed_steps {
                true => (1_664_525, key[step % key.len()].wrapping_add((step % key.len()) as u32)),
                false => (1_566_083_941, (index as u32).wrapping_neg()),
            };
            state[index] = (state[index] ^ spread(state[index - 1], factor)).wrapping_add(added);
            if index == SIZE - 1 {
                state[0] = state[index];
            }
        }
        state[0] = 1 << 31;
        Self { state, used: SIZE }
    }

    fn next(&mut self) -> u32 {
        if self.used == SIZE {
            for index in 0..SIZE {
                let joined = self.state[index] & 1 << 31 | self.state[(index + 1) % SIZE] & !(1 << 31);
                self.state[index] = self.state[(index + 397) % SIZE] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
            }
            self.used = 0;
        }
        let mut word = self.state[self.used];
        self.used += 1;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    fn below(&mut self, bound: &BigUint) -> BigUint {
        let bits = bound.bits();
        loop {
            let drawn = BigUint::new(
                (0..bits).step_by(32).map(|done| self.next() >> 32u64.saturating_sub(bits - done)).collect(),
            );
            if drawn < *bound || bound.is_zero() {
                return drawn;
            }
        }
    }

    /// The index that `choice` picks among so many items.
    pub fn index(&mut self, length: usize) -> usize {
        self.below(&length.into()).to_usize().unwrap_or(0)
    }
}

/// Python's `hash` of a float: its value modulo the prime 2^61 - 1.
fn float_hash(number: f64) -> i64 {
    const PRIME: u128 = (1 << 61) - 1;
    let (mantissa, exponent, sign) = num_traits::Float::integer_decode(number);
    let hash = ((u128::from(mantissa) << exponent.rem_euclid(61)) % PRIME) as i64 * i64::from(sign);
    if hash == -1 { -2 } else { hash }
}

fn random(
    context: &dyn Context,
    end: Raw,
    start: Option<i64>,
    step: Option<i64>,
    seed: Option<Value>,
) -> Result<Value> {
    let (start, step) = (start.unwrap_or(0), step.filter(|step| *step != 0));
    let mut generator = Random::for_seed(context, seed)?;
    if let Some(end) = end.as_big_int() {
        let step = step.unwrap_or(1);
        let count = (end - start + step - step.signum()) / step;
        if !count.is_positive() {
            bail!("empty range for random");
        }
        return Ok((BigInt::from(generator.below(count.magnitude())) * step + start).into());
    }
    if start != 0 || step.is_some() {
        bail!("start and step can only be used with integer values");
    }
    let index = generator.index(access::length(&end).map_err(|error| {
        if error.is_undefined() { error } else { Error::new("random can only be used on sequences and integers") }
    })?);
    access::find_item(&end, &index.into())?.ok_or_else(|| Error::new("Cannot choose from an empty sequence"))
}

fn shuffle(context: &dyn Context, items: Value, seed: Option<Value>) -> Result<Value> {
    let Ok(items) = access::iterate(&items) else { return Ok(items) };
    let mut generator = Random::for_seed(context, seed.filter(Value::is_truthy))?;
    let mut items = items.to_vec();
    for index in (1..items.len()).rev() {
        items.swap(index, generator.index(index + 1));
    }
    Ok(items.into())
}
