" Syntax of hierc's .hd files.
if exists("b:current_syntax")
  finish
endif

" Built-ins are free as names, so each counts only before its bracket.
syntax match hdKeyword "\v<(by|const|false|fn|for|import|in|inf|inout|kernel|nan|schedule|true|type|where|while)>"
syntax match hdType "\v<(bf16|bool|f16|f32|f64|f8e4m3|f8e5m2|i16|i32|i64|i8|u16|u32|u64|u8)>"
syntax match hdFunction "\v<(abs|acos|asin|atan|atan2|bitcast|cbrt|ceil|clamp|copysign|cos|cosh|erf|erfc|exp|exp2|expm1|floor|fmod|gelu|gelu_tanh|grad|hypot|isinf|isnan|log|log10|log1p|log2|max|min|mish|normal|philox|popcount|pow|random|relu|round|rsqrt|sigmoid|sign|silu|sin|sinh|softplus|sqrt|stop|tan|tanh|trunc)\ze\s*[(]"
syntax match hdReduction "\v<(argmax|argmin|argsort|cummax|cummin|cumprod|cumsum|logsumexp|max|mean|min|prod|softmax|sort|sum)\ze\s*[[]"
syntax match hdNumber "\v<0x\x+>|(<\d+(\.\.@!\d*)?|\.@1<!\.\d+)([eE][-+]?\d+)?"
syntax match hdString '"[^"]*"'
syntax match hdComment "#.*" contains=@Spell
syntax match hdDirective "\v<(balance|batch|block|carry|cluster|constant|inline|materialize|method|order|pad|prefetch|private|shared|skeleton|split|spread|stages|steps|strips|swizzle|thread|unit|vector|warp|warps)>" contained
syntax region hdSchedule matchgroup=hdKeyword start="\<schedule\>" matchgroup=NONE end="}" contains=hdDirective,hdNumber,hdComment

highlight default link hdKeyword Keyword
highlight default link hdType Type
highlight default link hdFunction Function
highlight default link hdReduction Function
highlight default link hdDirective Function
highlight default link hdNumber Number
highlight default link hdString String
highlight default link hdComment Comment

let b:current_syntax = "hd"
