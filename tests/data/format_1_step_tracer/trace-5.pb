
É
Æ
,/job:localhost/replica:0/task:0/device:CPU:0É
gradient_tape/MatMul/MatMulÌÆØ¶ï˜ (2@
bfc_cpu_allocator_for_gpu2ÏÆØ¶ï˜€€2ûÆØ¶ï˜€€ÿÿÿÿÿÿÿ:31@@"#€€€€bfc_cpu_allocator_for_gpuB&gradient_tape/MatMul/MatMul = MatMul()N
MatMul/ReadVariableOpİÆØ¶ï˜ (B(MatMul/ReadVariableOp = ReadVariableOp()
mulßÆØ¶ï˜ (Bmul = Mul(){
AssignSubVariableOpåÆØ¶ï˜ (2*
bfc_cpu_allocator_for_gpu2éÆØ¶ï˜€€B+AssignSubVariableOp = AssignSubVariableOp()œ
MatMulæÆØ¶ï˜ (2?
bfc_cpu_allocator_for_gpu2æÆØ¶ï˜€@2öÆØ¶ï˜€Àÿÿÿÿÿÿÿ:1/ @"!€@€@bfc_cpu_allocator_for_gpuBMatMul = MatMul()`
SumìÆØ¶ï˜ 	(	2?
bfc_cpu_allocator_for_gpu2îÆØ¶ï˜€2ßÈØ¶ï˜€şÿÿÿÿÿÿÿBSum = Sum()[
_SOURCEËÆØ¶ï˜25
bfc_cpu_allocator_for_gpu(€Œ2÷ÆØ¶ï˜€€ÿÿÿÿÿÿÿB_SOURCE = NoOp()