//! What a shader must pass to run on Windows and macOS, where the tests cannot run it.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, FunctionInfo, ValidationFlags, Validator};
use naga::{Block, Expression, Function, Handle, Module, Statement, TypeInner};

/// Validates a shader, translates it to HLSL and MSL, and looks for what FXC is known to refuse.
pub fn portable(source: &str) -> Module {
    let module =
        naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();

    // FXC stops at shader model 5.1.
    let (mut for_windows, options) =
        (String::new(), hlsl::Options { shader_model: hlsl::ShaderModel::V5_1, ..Default::default() });
    hlsl::Writer::new(&mut for_windows, &options, &Default::default()).write(&module, &info, None).unwrap();
    let options = msl::Options { lang_version: (2, 1), ..Default::default() };
    let (for_apple, translated) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    assert!(translated.entry_point_names.iter().all(Result::is_ok));
    assert_eq!(for_windows.matches("[numthreads(").count(), module.entry_points.len());
    assert_eq!(for_apple.matches("kernel void").count(), module.entry_points.len());

    let helpers = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries =
        module.entry_points.iter().enumerate().map(|(index, entry)| (&entry.function, info.get_entry_point(index)));
    for (function, info) in helpers.chain(entries) {
        let refused =
            stores(&function.body).into_iter().any(|pointer| is_refused(&module, function, info, pointer, false));
        assert!(!refused, "FXC refuses an assignment in {:?}", function.name);
    }
    module
}

/// The pointers that a block assigns through.
fn stores(block: &Block) -> Vec<Handle<Expression>> {
    let within = |statement: &Statement| match statement {
        Statement::Store { pointer, .. } => vec![*pointer],
        Statement::Block(inner) => stores(inner),
        Statement::If { accept: a, reject: b, .. } | Statement::Loop { body: a, continuing: b, .. } => {
            [stores(a), stores(b)].concat()
        }
        Statement::Switch { cases, .. } => cases.iter().flat_map(|case| stores(&case.body)).collect(),
        _ => Vec::new(),
    };
    block.iter().flat_map(within).collect()
}

/// Whether a pointer has a run-time index into a local vector, or into an array within a local structure.
fn is_refused(
    module: &Module,
    function: &Function,
    info: &FunctionInfo,
    pointer: Handle<Expression>,
    indexed: bool,
) -> bool {
    let (base, is_dynamic) = match function.expressions[pointer] {
        Expression::Access { base, .. } => (base, true),
        Expression::AccessIndex { base, .. } => (base, false),
        _ => return false,
    };
    let &TypeInner::Pointer { base: whole, space: naga::AddressSpace::Function } =
        info[base].ty.inner_with(&module.types)
    else {
        return false;
    };
    match module.types[whole].inner {
        TypeInner::Struct { .. } if indexed => true,
        TypeInner::Vector { .. } if is_dynamic => true,
        _ => is_refused(module, function, info, base, indexed || is_dynamic),
    }
}

#[test]
#[should_panic(expected = "FXC refuses")]
fn an_assignment_that_fxc_refuses_is_found() {
    portable(
        "struct Pair { words: array<u32, 2> }
        @compute @workgroup_size(2) fn set_word(@builtin(local_invocation_index) lane: u32) {
            var pair: Pair;
            if lane < 2u { pair.words[lane] = 1u; }
        }",
    );
}
