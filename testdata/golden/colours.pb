
7
x0Placeholder*
dtype0*
shape:

SigmoidSigmoidx0*
T0
&
RGBToHSVRGBToHSVSigmoid*
T0
!
y0IdentityRGBToHSV*
T0"ª