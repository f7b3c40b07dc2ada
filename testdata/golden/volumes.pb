
?
x0Placeholder*
dtype0*
shape:
Š
Conv3D/filterConst*
dtype0*e
value\BZ"@/­½.¿öoZ¿§j)¾™%^?ıFÇ<.š‘>È>›×¤=fĞ×½†º¾B¼!=OX”¿ÓZ¨¼1s¿Ì<
…
Conv3DConv3Dx0Conv3D/filter*
T0*
data_formatNDHWC*
	dilations	
*
paddingSAME*
strides	


y0IdentityConv3D*
T0"ª