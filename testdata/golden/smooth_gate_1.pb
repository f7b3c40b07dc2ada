
@
x0Placeholder*
dtype0* 
shape:ÿÿÿÿÿÿÿÿÿ
@
x1Placeholder*
dtype0* 
shape:ÿÿÿÿÿÿÿÿÿ
!
SoftplusSoftplusx1*
T0

TanhTanhSoftplus*
T0

MulMulTanhx1*
T0

y0IdentityMul*
T0"ª