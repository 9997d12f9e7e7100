
Ş
Û
,/job:localhost/replica:0/task:0/device:CPU:0
x› (B
x = _Arg()W
matmul_readvariableop_resource¥ (B.matmul_readvariableop_resource = _Arg(weights)Ì
gradient_tape/MatMul/MatMulÅ r(r24
bfc_cpu_allocator_for_gpu2Ö€€2÷€€ÿÿÿÿÿÿÿ:31@@"#€€€€bfc_cpu_allocator_for_gpuB;gradient_tape/MatMul/MatMul = MatMul(x, gradient_tape/Tile);
mul¾ (B-mul = Mul(mul/x, gradient_tape/MatMul/MatMul)f
MatMul/ReadVariableOpÚ (BFMatMul/ReadVariableOp = ReadVariableOp(matmul_readvariableop_resource)„
AssignSubVariableOpê 	(	BfAssignSubVariableOp = AssignSubVariableOp(matmul_readvariableop_resource, mul, ^MatMul/ReadVariableOp)?
_SOURCEš2
bfc_cpu_allocator_for_gpu(€B_SOURCE = NoOp()