
É
Æ
,/job:localhost/replica:0/task:0/device:CPU:0É
gradient_tape/MatMul/MatMul¨¨Ø¶ï˜ "("2@
bfc_cpu_allocator_for_gpu2¬¨Ø¶ï˜€€2û¨Ø¶ï˜€€ÿÿÿÿÿÿÿ:31@@"#€€€€bfc_cpu_allocator_for_gpuB&gradient_tape/MatMul/MatMul = MatMul()
mulË¨Ø¶ï˜ (Bmul = Mul()N
MatMul/ReadVariableOpå¨Ø¶ï˜ (B(MatMul/ReadVariableOp = ReadVariableOp(){
AssignSubVariableOpí¨Ø¶ï˜ (2*
bfc_cpu_allocator_for_gpu2ñ¨Ø¶ï˜€€B+AssignSubVariableOp = AssignSubVariableOp()œ
MatMulî¨Ø¶ï˜ A(A2?
bfc_cpu_allocator_for_gpu2¢©Ø¶ï˜€@2¸©Ø¶ï˜€Àÿÿÿÿÿÿÿ:1/ @"!€@€@bfc_cpu_allocator_for_gpuBMatMul = MatMul()`
Sum³©Ø¶ï˜ (2?
bfc_cpu_allocator_for_gpu2µ©Ø¶ï˜€2¢ªØ¶ï˜€şÿÿÿÿÿÿÿBSum = Sum()[
_SOURCE§¨Ø¶ï˜25
bfc_cpu_allocator_for_gpu(€Œ2±©Ø¶ï˜€€ÿÿÿÿÿÿÿB_SOURCE = NoOp()