//! One method for each C type in the header. build.rs derives a method's name from the type.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use bytemuck::{Pod, pod_collect_to_vec};
use tenslet::{Real, Scalar};

use crate::case::Case;
use crate::memory::Role;
use crate::source::{MAX_LEN, count_entries};
use crate::types::*;

/// A parameter as the header documents it.
#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub description: &'static str,
}

fn make_empty_buffer<U>() -> tlet_buf<U> {
    tlet_buf { data: null_mut(), len: 0 }
}

fn to_array<U>(tlet_buf { data, len }: tlet_buf<U>) -> tlet_array<U> {
    tlet_array { data, len }
}

fn remove_mode(list: &[usize], mode: usize) -> Vec<usize> {
    list.iter().enumerate().filter(|&(index, _)| index != mode).map(|(_, &value)| value).collect()
}

/// The number of elements that a view spans.
fn compute_extent(dims: &[usize], strides: Option<&[isize]>) -> usize {
    strides.map_or(count_entries(dims), |strides| {
        let spans = dims.iter().zip(strides);
        let spans = spans
            .map(|(size, stride)| size.saturating_sub(1).saturating_mul(stride.unsigned_abs()));
        spans.fold(1, usize::saturating_add)
    })
}

/// The arrays that persist between calls.
impl<T: Scalar> Case<'_, T> {
    /// Allocates the stored array `key`, extended with `padding` to its required length, or else to 1.
    fn allocate_stored<U: Pod>(
        &mut self,
        key: &'static str,
        role: Role,
        padding: &[U],
    ) -> tlet_buf<U> {
        let array = self.arrays.entry(key).or_default();
        let mut values: Vec<U> = pod_collect_to_vec(&array.bytes);
        let padding_len = array.min_len.max(1).saturating_sub(values.len());
        array.is_result &= padding_len == 0;
        self.expects_finite_results &= array.is_result || role != Role::Input;
        values.extend(padding.iter().cycle().take(padding_len));
        let buffer = self.memory.allocate(key.rsplit('.').next().unwrap(), role, &values);
        self.memory.get_last().key = Some(key);
        buffer
    }

    /// An array that the routine may read: an earlier result, or else arbitrary values.
    fn allocate_floats<U: Scalar>(&mut self, key: &'static str, role: Role) -> tlet_buf<U> {
        const PADDING_PERIOD: usize = 127;
        let padding = self.call_source.draw_values(PADDING_PERIOD);
        self.allocate_stored(key, role, &padding)
    }

    fn allocate_output<U: Scalar>(&mut self, key: &'static str, is_present: bool) -> tlet_buf<U> {
        if is_present {
            self.allocate_stored(key, Role::FloatOutput, &[U::ONE])
        } else {
            make_empty_buffer()
        }
    }

    fn get_list(&self, key: &str) -> Vec<usize> {
        pod_collect_to_vec(&self.arrays[key].bytes)
    }

    /// Allocates a list, and records it for the size query unless an earlier argument has one of that name.
    fn allocate_sizes(&mut self, name: &'static str, role: Role, list: Vec<usize>) -> *mut usize {
        let pointer = self.memory.allocate(name, role, &list).data;
        self.query_lists.entry(name).or_insert(list);
        pointer
    }

    fn allocate_dims(&mut self, dims: Vec<usize>) -> (usize, *const usize) {
        (dims.len(), self.allocate_sizes("dims", Role::Input, dims))
    }

    fn allocate_strides(&mut self, strides: Option<Vec<isize>>) -> *const isize {
        strides.map_or(null(), |strides| {
            let pointer = self.memory.allocate_list("strides", &strides);
            self.memory.mark_nullable(pointer)
        })
    }

    fn allocate_view(&mut self, name: &'static str, dims: Vec<usize>) -> *const tlet_view<T> {
        let strides = self.call_source.draw_strides(&dims);
        let extent = compute_extent(&dims, strides.as_deref());
        let values = self.call_source.draw_values(if extent > MAX_LEN / 8 { 1 } else { extent });
        let tlet_buf { data, len } = self.memory.allocate(name, Role::Input, &values);
        let strides = self.allocate_strides(strides);
        let (order, dims) = self.allocate_dims(dims);
        self.memory.allocate_struct(name, tlet_view { data, len, order, dims, strides })
    }

    /// A single value or struct, or with probability 1/2 NULL if `parameter` may be NULL.
    fn allocate_nullable<U: Copy>(
        &mut self,
        parameter: Parameter,
        role: Role,
        values: &[U],
    ) -> *mut U {
        let is_nullable = parameter.description.contains("NULL");
        if is_nullable && self.call_source.draw_bool() {
            return null_mut();
        }
        let pointer = self.memory.allocate(parameter.name, role, values).data;
        self.memory.get_last().is_nullable = is_nullable;
        pointer
    }
}

/// The arguments of size queries.
impl<T: Scalar> Case<'_, T> {
    pub fn get_query_size(&self, name: &str) -> usize {
        let problem = &self.problem;
        match name {
            _ if self.query_sizes.contains_key(name) => self.query_sizes[name],
            "order" => self.query_lists["dims"].len(),
            "rows" => problem.row_count,
            "cols" | "len" | "count" => problem.get_mode_size(),
            "signals" => problem.signal_count,
            "rank" => problem.rank,
            _ => panic!("no value for the query parameter {name}"),
        }
    }

    pub fn get_query_list(&self, name: &str) -> *const usize {
        self.query_lists[name].as_ptr()
    }

    pub fn make_work(&mut self, len: usize) -> tlet_buf<T> {
        self.workspace_len = len;
        let poison = T::from_parts(T::Real::NAN, T::Real::NAN);
        self.memory.allocate(
            "work",
            Role::Workspace,
            &vec![poison; if len > MAX_LEN { 0 } else { len }],
        )
    }
}

/// Values and arrays.
impl<T: Scalar> Case<'_, T> {
    pub fn make_size(&mut self, parameter: Parameter) -> usize {
        let value = match parameter.name {
            "order" => self.problem.dims.len(),
            "mode" | "time_axis" => self.problem.mode,
            "rank" => self.problem.rank,
            "index" | "memory" => self.call_source.draw_size(0, 12),
            _ => self.call_source.draw_size(1, 12),
        };
        self.query_sizes.insert(parameter.name, value);
        value
    }

    pub fn make_uint32(&mut self, parameter: Parameter) -> u32 {
        let value = if parameter.description.contains("TLET_NONNEGATIVE") {
            (self.call_source.draw_size(0, 1) as u32).wrapping_mul(16)
        } else {
            self.call_source.draw_size(0, 15) as u32
        };
        self.query_sizes.insert(parameter.name, value as usize);
        value
    }

    pub fn make_float(&mut self, parameter: Parameter) -> T::Real {
        let is_default = parameter.description.contains("negative") && self.call_source.draw_bool();
        if is_default { -T::Real::ONE } else { self.call_source.draw_tolerance() }
    }

    pub fn make_size_input(&mut self, parameter: Parameter) -> *const usize {
        let dims = self.problem.dims.clone();
        let list = match parameter.name {
            _ if parameter.description.contains("order + 1") => {
                self.call_source.draw_bond_ranks(dims.len())
            }
            "dims" => dims,
            "index" => dims
                .iter()
                .map(|size| self.call_source.draw_size(0, size.saturating_sub(1)))
                .collect(),
            _ => self.get_list("ranks"),
        };
        self.allocate_sizes(parameter.name, Role::Input, list)
    }

    pub fn make_size_output(&mut self, parameter: Parameter) -> *mut usize {
        let key = if parameter.description.contains("order + 1") { "bond_ranks" } else { "ranks" };
        let pointer = self.allocate_sizes(parameter.name, Role::OtherOutput, self.get_list(key));
        self.memory.get_last().key = Some(key);
        pointer
    }

    pub fn make_array_usize(&mut self, parameter: Parameter) -> tlet_array<usize> {
        let (order, count) = (self.problem.dims.len(), self.call_source.draw_index(3));
        let modes: Vec<_> =
            (0..count).map(|_| self.call_source.draw_size(0, order.saturating_sub(1))).collect();
        if count == 0 {
            to_array(make_empty_buffer())
        } else {
            to_array(self.memory.allocate(parameter.name, Role::Input, &modes))
        }
    }

    pub fn make_uint32_input(&mut self, parameter: Parameter) -> *const u32 {
        let seed = self.call_source.draw_index(256) as u32;
        self.allocate_nullable(parameter, Role::Input, &[seed])
    }

    pub fn make_float_input(&mut self, parameter: Parameter) -> *const T::Real {
        let values: Vec<_> =
            (0..self.problem.dims.len()).map(|_| self.call_source.draw_special()).collect();
        self.allocate_nullable(parameter, Role::Input, &values)
    }

    pub fn make_int32_output(&mut self, parameter: Parameter) -> *mut i32 {
        self.allocate_nullable(parameter, Role::OtherOutput, &[0])
    }

    pub fn make_float_output(&mut self, parameter: Parameter) -> *mut T::Real {
        self.allocate_nullable(parameter, Role::FloatOutput, &[T::Real::ONE])
    }

    pub fn make_c32_output(&mut self, parameter: Parameter) -> *mut T {
        self.allocate_nullable(parameter, Role::FloatOutput, &[T::ONE])
    }

    pub fn make_array(&mut self, parameter: Parameter) -> tlet_array<T> {
        let is_state = parameter.description.contains("state");
        let buffer = self
            .allocate_floats(if is_state { "stream.state" } else { parameter.name }, Role::Input);
        self.memory.get_last().argument = parameter.name;
        if parameter.name == "weights" {
            self.query_sizes.insert("rank", buffer.len);
        }
        // Terms of a CP model that cancel may overflow in a partial sum.
        self.expects_finite_results = false;
        to_array(buffer)
    }

    pub fn make_array_real(&mut self, parameter: Parameter) -> tlet_array<T::Real> {
        let is_absent = parameter.description.contains("empty") && self.call_source.draw_bool();
        to_array(if is_absent {
            make_empty_buffer()
        } else {
            self.allocate_floats(parameter.name, Role::Input)
        })
    }

    fn make_any_buf<U: Scalar>(&mut self, parameter: Parameter) -> tlet_buf<U> {
        let is_optional = ["NULL", "empty"].iter().any(|word| parameter.description.contains(word));
        let is_present = !is_optional || self.call_source.draw_bool();
        // The header of a state is not floating-point data, and an output may be documented to contain NaN.
        if is_present && (parameter.name == "backup" || parameter.description.contains("NaN")) {
            return self.allocate_stored(parameter.name, Role::OtherOutput, &[U::ONE]);
        }
        self.allocate_output(parameter.name, is_present)
    }

    pub fn make_buf(&mut self, parameter: Parameter) -> tlet_buf<T> {
        self.make_any_buf(parameter)
    }

    pub fn make_buf_real(&mut self, parameter: Parameter) -> tlet_buf<T::Real> {
        self.make_any_buf(parameter)
    }
}

/// Structs.
impl<T: Scalar> Case<'_, T> {
    pub fn make_view_input(&mut self, parameter: Parameter) -> *const tlet_view<T> {
        let problem = &self.problem;
        let mut dims = match parameter.name {
            "a" => vec![problem.row_count, problem.get_mode_size()],
            "b" => vec![problem.row_count, problem.signal_count],
            "signals" => vec![problem.get_mode_size(), problem.signal_count],
            "frame" => remove_mode(&problem.dims, problem.mode),
            "block" if self.call_source.draw_bool() => {
                [&[self.call_source.draw_size(1, 8)], &problem.dims[..]].concat()
            }
            _ => problem.dims.clone(),
        };
        if parameter.description.contains("`count`")
            && let Some(size) = dims.get_mut(problem.mode)
        {
            *size = self.call_source.draw_size(1, 5);
            self.query_sizes.insert("count", *size);
        }
        if self.call_source.is_rare() {
            // The lists of a call have the order of its tensor `x`.
            let other_dims = self.call_source.draw_dims();
            dims = match parameter.name {
                "x" => other_dims.into_iter().chain(dims.clone()).take(dims.len()).collect(),
                _ => other_dims,
            };
            self.is_query_applicable = false;
        }
        self.allocate_view(parameter.name, dims)
    }

    pub fn make_int16_view_real_input(
        &mut self,
        parameter: Parameter,
    ) -> *const tlet_int16_view<T::Real> {
        let (problem, source) = (&self.problem, &mut self.call_source);
        let dims = match parameter.name {
            "frame" => remove_mode(&problem.dims, problem.mode),
            "block" if source.draw_bool() => {
                [&[source.draw_size(1, 8)], &problem.dims[..]].concat()
            }
            _ => problem.dims.clone(),
        };
        let strides = source.draw_strides(&dims);
        let extent = compute_extent(&dims, strides.as_deref());
        let len = if extent > MAX_LEN / 8 { 1 } else { extent << usize::from(T::COMPLEX) };
        let step = source.choose(&[1, 0, 257, 12_345]);
        let counts: Vec<_> = (0..len).map(|index| (index * step) as i16).collect();
        let [scale, offset] = [0.5, -3.0].map(|value| {
            if source.is_rare() { source.draw_special() } else { T::Real::from_f32(value) }
        });
        let (has_sentinel, sentinel) = (source.draw_bool().into(), source.choose(&[0, i16::MIN]));
        let tlet_buf { data, len } = self.memory.allocate(parameter.name, Role::Input, &counts);
        let strides = self.allocate_strides(strides);
        let (order, dims) = self.allocate_dims(dims);
        let view = tlet_int16_view {
            data,
            len,
            order,
            dims,
            strides,
            scale,
            offset,
            has_sentinel,
            sentinel,
        };
        self.memory.allocate_struct(parameter.name, view)
    }

    pub fn make_dictionary_input(&mut self, parameter: Parameter) -> *const tlet_dictionary<T> {
        let (len, harmonics) = (self.problem.get_mode_size(), self.problem.atom_count);
        let is_harmonic =
            if T::COMPLEX { self.call_source.draw_bool() } else { self.call_source.is_rare() };
        self.query_sizes.insert("stored", if is_harmonic { 0 } else { harmonics });
        let mut stored = null();
        if !is_harmonic {
            stored = self.allocate_view(parameter.name, vec![len, harmonics]);
            self.memory.get_last().is_nullable = true;
        }
        self.memory.allocate_struct(parameter.name, tlet_dictionary { stored, harmonics })
    }

    pub fn make_options_real_input(
        &mut self,
        parameter: Parameter,
    ) -> *const tlet_options<T::Real> {
        extern "C" fn cancel_at_iteration<R>(context: *mut c_void, iteration: usize, _: R) -> i32 {
            (iteration >= context.addr()).into()
        }
        let source = &mut self.call_source;
        let is_mask_allowed = parameter.description.contains("mask") || source.is_rare();
        let options = tlet_options {
            size: size_of::<tlet_options<T::Real>>() - usize::from(source.is_rare()),
            max_iter: source.choose(&[3, 0, 1, 8, 50]),
            tol: source.draw_tolerance(),
            warm_start: if source.is_rare() { 2 } else { source.choose(&[0, 0, 1]) },
            progress: source.choose(&[None, None, Some(cancel_at_iteration::<T::Real> as _)]),
            context: null_mut::<c_void>().with_addr(source.draw_index(8)),
            missing: self.allocate_mask(is_mask_allowed),
        };
        self.allocate_options(parameter, options, options.missing)
    }

    /// A periodic mask of the problem's shape, or an empty one.
    fn allocate_mask(&mut self, is_allowed: bool) -> tlet_array<u8> {
        let period = if is_allowed { self.call_source.draw_index(5) } else { 0 };
        if period == 0 {
            return to_array(make_empty_buffer());
        }
        let indices = 0..count_entries(&self.problem.dims).clamp(1, MAX_LEN);
        let mask: Vec<_> = indices.map(|index| u8::from(index % period == 0)).collect();
        to_array(self.memory.allocate("missing", Role::Input, &mask))
    }

    /// Options with a mask are always passed, since the mask is allocated already.
    fn allocate_options<S: Copy>(
        &mut self,
        parameter: Parameter,
        options: S,
        mask: tlet_array<u8>,
    ) -> *const S {
        if mask.len == 0 {
            return self.allocate_nullable(parameter, Role::Struct, &[options]);
        }
        let pointer = self.memory.allocate_struct(parameter.name, options);
        self.memory.mark_nullable(pointer)
    }

    pub fn make_report_real_output(&mut self, parameter: Parameter) -> *mut tlet_report<T::Real> {
        // SAFETY: every field is valid as zeros.
        let report = tlet_report {
            size: size_of::<tlet_report<T::Real>>(),
            ..unsafe { std::mem::zeroed() }
        };
        let pointer = self.memory.allocate_struct(parameter.name, report);
        self.report = self.memory.get_last_address();
        self.memory.mark_nullable(pointer)
    }

    pub fn make_tucker_input(&mut self, parameter: Parameter) -> *const tlet_tucker<T, T::Real> {
        let [has_scores, has_weights, has_health, has_noise] =
            ["`scores`", "`weights`", "`health`", "`noise`"].map(|field| {
                parameter.description.contains(field) && !self.call_source.draw_bool()
            });
        let mut fit = tlet_tucker {
            core: self.allocate_output("tucker.core", true),
            factors: self.allocate_floats("tucker.factors", Role::FloatOutput),
            scores: self.allocate_output("tucker.scores", has_scores),
            weights: self.allocate_output("tucker.weights", has_weights),
            health: self.allocate_output("tucker.health", has_health),
            noise: null_mut(),
        };
        if has_noise {
            let noise = self.allocate_noise(Role::OtherOutput);
            fit.noise = self.memory.mark_nullable(noise);
        }
        self.memory.allocate_struct(parameter.name, fit)
    }

    fn allocate_noise(&mut self, role: Role) -> *mut tlet_noise<T::Real> {
        let field_count = size_of::<tlet_noise<T::Real>>() / size_of::<T::Real>();
        self.arrays.entry("noise").or_default().min_len = field_count;
        self.allocate_floats::<T::Real>("noise", role).data.cast()
    }

    pub fn make_noise_real_input(&mut self, _: Parameter) -> *const tlet_noise<T::Real> {
        self.allocate_noise(Role::Input)
    }

    pub fn make_model_input(&mut self, parameter: Parameter) -> *const tlet_model<T> {
        let (order, dims) = self.allocate_dims(self.problem.dims.clone());
        let ranks = self.allocate_sizes("ranks", Role::Input, self.get_list("ranks"));
        let [core, factors] = ["tucker.core", "tucker.factors"]
            .map(|key| to_array(self.allocate_floats(key, Role::Input)));
        self.memory
            .allocate_struct(parameter.name, tlet_model { order, dims, ranks, core, factors })
    }

    pub fn make_train_input(&mut self, parameter: Parameter) -> *const tlet_train<T> {
        let (order, dims) = self.allocate_dims(self.problem.dims.clone());
        let ranks = self.allocate_sizes("ranks", Role::Input, self.get_list("bond_ranks"));
        let cores = to_array(self.allocate_floats("cores", Role::Input));
        self.memory.allocate_struct(parameter.name, tlet_train { order, dims, ranks, cores })
    }

    pub fn make_code_input(&mut self, parameter: Parameter) -> *const tlet_code<T, T::Real> {
        const OUTCOME_WORDS: usize = 3;
        const { assert!(size_of::<tlet_outcome<T::Real>>() <= size_of::<[usize; OUTCOME_WORDS]>()) };
        let tlet_buf { data, len } =
            self.allocate_stored("outcomes", Role::OtherOutput, &[[0usize; OUTCOME_WORDS]]);
        let code = tlet_code {
            outcomes: tlet_buf { data: data.cast(), len },
            support: self.allocate_stored("code.support", Role::OtherOutput, &[0]),
            coefficients: self.allocate_output("coefficients", true),
        };
        self.memory.allocate_struct(parameter.name, code)
    }

    pub fn make_cp_input(&mut self, parameter: Parameter) -> *const tlet_cp<T, T::Real> {
        let has_frequencies = self.call_source.draw_bool();
        let fit = tlet_cp {
            weights: self.allocate_output("weights", true),
            factors: self.allocate_floats("factors", Role::FloatOutput),
            support: self.allocate_stored("support", Role::OtherOutput, &[0]),
            frequencies: self.allocate_output("frequencies", has_frequencies),
        };
        self.memory.allocate_struct(parameter.name, fit)
    }

    pub fn make_tracker_input(&mut self, parameter: Parameter) -> *const tlet_tracker<T> {
        let (order, dims) = self.allocate_dims(remove_mode(&self.problem.dims, self.problem.mode));
        let ranks = remove_mode(&self.get_list("ranks"), self.problem.mode);
        let ranks = self.allocate_sizes("ranks", Role::Input, ranks);
        let state = self.allocate_stored("tracker.state", Role::OtherOutput, &[T::ONE]);
        self.memory.allocate_struct(parameter.name, tlet_tracker { order, dims, ranks, state })
    }

    pub fn make_view_real_input(&mut self, parameter: Parameter) -> *const tlet_view<T> {
        self.make_view_input(parameter)
    }

    pub fn make_series_counts_output(&mut self, parameter: Parameter) -> *mut tlet_series_counts {
        self.allocate_nullable(parameter, Role::OtherOutput, &[[0usize; 3]]).cast()
    }

    pub fn make_series_real_input(&mut self, parameter: Parameter) -> *const tlet_series<T> {
        const EVENT_WORDS: usize = 5;
        const { assert!(size_of::<tlet_series_event<T::Real>>() <= size_of::<[usize; EVENT_WORDS]>()) };
        let [has_scores, has_deviations, has_outliers, has_counts] =
            [(); 4].map(|()| self.call_source.draw_bool());
        let has_model = parameter.description.contains("`model`") && !self.call_source.is_rare();
        let event_count = self.call_source.choose(&[0, 1, 3, 50]);
        // `repaired` and `deviations` may contain NaN, and a model has a header.
        let allocate_unchecked = |case: &mut Self, key, is_present| match is_present {
            true => case.allocate_stored(key, Role::OtherOutput, &[T::ONE]),
            false => make_empty_buffer(),
        };
        let mut fit = tlet_series {
            repaired: allocate_unchecked(self, "series.repaired", true),
            scores: self.allocate_output("series.scores", has_scores),
            deviations: allocate_unchecked(self, "series.deviations", has_deviations),
            outliers: match has_outliers {
                true => self.allocate_stored("outliers", Role::OtherOutput, &[7]),
                false => make_empty_buffer(),
            },
            events: make_empty_buffer(),
            counts: null_mut(),
            model: allocate_unchecked(self, "model", has_model),
        };
        if event_count > 0 {
            let events = vec![[usize::MAX; EVENT_WORDS]; event_count];
            let tlet_buf { data, len } = self.memory.allocate("events", Role::OtherOutput, &events);
            fit.events = tlet_buf { data: data.cast(), len };
        }
        if has_counts {
            let counts = self.memory.allocate("counts", Role::OtherOutput, &[[0usize; 3]]).data;
            fit.counts = self.memory.mark_nullable(counts.cast());
        }
        self.memory.allocate_struct(parameter.name, fit)
    }

    pub fn make_series_options_real_input(
        &mut self,
        parameter: Parameter,
    ) -> *const tlet_series_options<T::Real> {
        let source = &mut self.call_source;
        let options = tlet_series_options {
            size: size_of::<tlet_series_options<T::Real>>() - usize::from(source.is_rare()),
            threshold: match source.is_rare() {
                true => source.draw_special(),
                false => T::Real::from_f32(source.choose(&[0.0, 3.0, 50.0])),
            },
            keep_segments: if source.is_rare() { 2 } else { source.choose(&[0, 1]) },
            missing: self.allocate_mask(true),
        };
        self.allocate_options(parameter, options, options.missing)
    }

    pub fn make_filter_real_input(&mut self, parameter: Parameter) -> *const tlet_filter<T> {
        let (order, dims) = self.allocate_dims(remove_mode(&self.problem.dims, self.problem.mode));
        let state = self.allocate_stored("filter.state", Role::OtherOutput, &[T::ONE]);
        self.memory.allocate_struct(parameter.name, tlet_filter { order, dims, state })
    }

    pub fn make_jirafe_stream_input(
        &mut self,
        parameter: Parameter,
    ) -> *const tlet_jirafe_stream<T> {
        let ((order, dims), rank) =
            (self.allocate_dims(self.problem.dims.clone()), self.problem.rank);
        let state = self.allocate_stored("stream.state", Role::OtherOutput, &[T::ONE]);
        self.memory.allocate_struct(parameter.name, tlet_jirafe_stream { order, dims, rank, state })
    }
}
