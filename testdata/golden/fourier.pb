
3
x0Placeholder*
dtype0*
shape
:
8

rfft/ConstConst*
dtype0*
valueB:
=
rfft/fft_lengthConst*
dtype0*
valueB:
>
rfftRFFTx0rfft/fft_length*
Tcomplex0*
Treal0
,
Abs
ComplexAbsrfft*

Tout0*
T0

y0IdentityAbs*
T0"ª