
/
x0Placeholder*
dtype0*
shape:

NegNegx0*
T0
@
SelectV2/conditionConst*
dtype0
*
valueB
Z
:
SelectV2SelectV2SelectV2/conditionx0Neg*
T0
!
y0IdentitySelectV2*
T0"ª